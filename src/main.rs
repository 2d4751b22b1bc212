//! The `vllm-patch` command. It lives in the library, so that the engine need not be public.

/// Parsing Python makes many small allocations, which this serves faster than glibc's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    vllm_patch::main()
}
