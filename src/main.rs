//! The `shardlens` program: the command line natively, the playground in a browser.

#[cfg(command_line)]
fn main() -> std::process::ExitCode {
    shardlens::__run_command_line()
}

#[cfg(not(command_line))]
fn main() {
    #[cfg(all(feature = "web", target_arch = "wasm32"))]
    shardlens::__start_page();
}
