//! The `vllm-patch` command. It lives in the library, so that the engine need not be public.

fn main() -> std::process::ExitCode {
    vllm_patch::main()
}
