//! The `shardlens` program: the command line natively, the playground in a browser.

#[cfg(all(feature = "cli", not(target_arch = "wasm32")))]
fn main() -> std::process::ExitCode {
    shardlens::__run_command_line()
}

#[cfg(not(all(feature = "cli", not(target_arch = "wasm32"))))]
fn main() {
    #[cfg(all(feature = "web", target_arch = "wasm32"))]
    shardlens::__start_page();
}
