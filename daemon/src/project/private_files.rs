//! The files that are known, by their names, to hold secrets.

/// Files and folders that no model may use, and that are not copied into a workspace. A name is in lower case, and may
/// have one `*`.
pub(crate) const PRIVATE_FILES: &[&str] = &[
    // Variables
    ".env",
    ".env.*",
    ".env-*",
    ".env_*",
    "*.env",
    ".envrc",
    ".flaskenv",
    ".dev.vars",
    // Folders
    ".git",
    ".binex",
    ".ssh",
    ".aws",
    ".azure",
    ".gnupg",
    ".kube",
    ".secrets",
    // Logins
    ".netrc",
    "_netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".my.cnf",
    ".boto",
    ".s3cfg",
    ".dockercfg",
    ".git-credentials",
    ".htpasswd",
    ".vault-token",
    "kubeconfig",
    "gateway.yaml",
    "gateway.yml",
    "*credentials.json",
    "credentials.toml",
    "client_secret*.json",
    "service-account*.json",
    "service_account*.json",
    "secrets.json",
    "secrets.toml",
    "secrets.yaml",
    "secrets.yml",
    "*.tfstate",
    "*.tfstate.backup",
    "terraform.tfvars",
    // Keys
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
    "*.jks",
    "*.kdbx",
    "*.key",
    "*.keystore",
    "*.p12",
    "*.pem",
    "*.pfx",
    "*.ppk",
];
/// These fit a pattern above, but are templates that hold no secret.
const EXAMPLES: &[&str] = &[".env.example", "example.env"];

pub(crate) fn is_private_file(name: &std::ffi::OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    !EXAMPLES.contains(&name.as_str()) && PRIVATE_FILES.iter().any(|pattern| fits_pattern(&name, pattern))
}

/// Whether a name fits a pattern that has at most one `*`.
pub(super) fn fits_pattern(name: &str, pattern: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => name == pattern,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_private_in_any_case_and_ordinary_names_are_not() {
        for name in ["prod.env", ".env.local", ".NPMRC", "server.KEY", "id_rsa", "gateway.yaml", "client_secret_1.json"]
        {
            assert!(is_private_file(name.as_ref()), "{name}");
        }
        for name in [".env.example", "env.py", "environment.yml", "id_rsa.pub", "keys.py", "secrets.py", ".gitignore"] {
            assert!(!is_private_file(name.as_ref()), "{name}");
        }
    }
}
