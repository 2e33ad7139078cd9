//! The `user:password@` of a URL, as HTTP's basic authentication.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::HeaderValue;

/// Takes the login out of a URL, and returns it as the value of `Authorization`.
pub(crate) fn take_login(url: &mut Url) -> Option<HeaderValue> {
    let login = format!("{}:{}", url.username(), url.password().unwrap_or(""));
    if login == ":" || url.set_password(None).is_err() || url.set_username("").is_err() {
        return None;
    }
    HeaderValue::try_from(basic_authorization(&Vec::from_iter(percent_decode_str(&login)))).ok()
}

/// `login` is `USER:PASSWORD`.
pub(crate) fn basic_authorization(login: &[u8]) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(login))
}
