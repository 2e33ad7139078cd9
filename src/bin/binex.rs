fn main() -> std::process::ExitCode {
    binex_client::main()
}
