fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    use_one_heap();
    poolscope::cli::main()
}

/// glibc gives each thread a heap of its own, and each heap stays as large as it ever was. Work moves between
/// threads, so memory would grow until every heap had held the largest job.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code)]
fn use_one_heap() {
    // SAFETY: it takes no pointer, and no other thread has started.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
}
