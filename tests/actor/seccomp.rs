//! Makes a system call fail, as sandboxes and old kernels do.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

pub fn deny(name: &str) {
    let (call, errno) = match name {
        "kill" => (libc::SYS_kill, libc::EPERM),
        "prctl" => (libc::SYS_prctl, libc::EINVAL),
        "close_range" => (libc::SYS_close_range, libc::ENOSYS),
        "socket" | "netlink" => (libc::SYS_socket, libc::EAFNOSUPPORT),
        _ => panic!("no such call: {name}"),
    };
    let op = |code: u32, jf: u8, k: u32| sock_filter { code: code as u16, jt: 0, jf, k };
    // The call's first argument is at offset 16, and its number at 0.
    let (offset, value) = match name {
        "netlink" => (16, libc::AF_NETLINK as u32),
        _ => (0, call as u32),
    };
    let mut filter = [
        op(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        op(BPF_JMP | BPF_JEQ | BPF_K, 3, call as u32),
        op(BPF_LD | BPF_W | BPF_ABS, 0, offset),
        op(BPF_JMP | BPF_JEQ | BPF_K, 1, value),
        op(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ERRNO | errno as u32),
        op(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    nix::sys::prctl::set_no_new_privs().unwrap();
    assert_eq!(c!(prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program)), 0);
}
