"""Confines the calling process for good. The only module that knows how."""

import ctypes
import errno
import os
import signal
import socket
import sys
from collections.abc import Iterable
from pathlib import Path

# Landlock governs what is opened. These calls would get round it, or outlive the run.
_REFUSED_CALLS = {
    "no listening, and no way round the rules for sockets": "bind listen io_uring_setup",
    "no changes to files that cannot be opened": "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat "
    "utime utimes futimesat utimensat truncate setxattr lsetxattr fsetxattr setxattrat "
    "removexattr lremovexattr fremovexattr removexattrat",
    "no leaving the process group, which is killed as a whole": "setsid setpgid",
    "no other processes' memory or secrets": "ptrace process_vm_readv process_vm_writev pidfd_getfd "
    "perf_event_open bpf keyctl add_key request_key shmget shmat msgget semget",
    "no new view of the file system": "unshare setns mount open_by_handle_at",
}
# Too new for some builds of libseccomp to know by name. Their numbers are the same on every processor.
_NEW_CALLS = {"fchmodat2": 452, "setxattrat": 463, "removexattrat": 466}
_PR_SET_PDEATHSIG = 1
_CAPABILITY_ABI = 0x20080522


def confine(readable: Iterable[str], writable: Iterable[str], port: int | None) -> None:
    """With a `port`, TCP connections to it are allowed. Otherwise no socket can even be made."""
    import nono_py

    rights = nono_py.CapabilitySet()
    for paths, mode in ((readable, nono_py.AccessMode.READ), (writable, nono_py.AccessMode.READ_WRITE)):
        for path in paths:
            (rights.allow_path if Path(path).is_dir() else rights.allow_file)(path, mode)
    rights.block_network()
    if port:
        rights.allow_localhost_port(port)
    if sys.platform != "linux":
        nono_py.apply(rights)
        return

    abi = nono_py.detect_abi()
    if not abi.has_truncate:  # opening a file to read can empty it, and seccomp cannot tell which file
        raise OSError(f"Landlock {abi.version} lets files be emptied; V3 came with Linux 6.2")
    if port and not abi.has_network:
        raise OSError(f"Landlock {abi.version} cannot limit a process to one port; V4 came with Linux 6.7")

    import pyseccomp  # before confinement, since it looks for its C library

    refuse, calls = pyseccomp.ERRNO(errno.EPERM), pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    for name in " ".join(_REFUSED_CALLS.values()).split():
        calls.add_rule(refuse, _NEW_CALLS.get(name, name))
    if port:  # Landlock checks the port, and nono refuses all but TCP; pathname sockets would be left open
        calls.add_rule(refuse, "socket", pyseccomp.Arg(0, pyseccomp.NE, socket.AF_INET))
        for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):  # TCP Fast Open connects unchecked
            calls.add_rule(
                refuse, name, pyseccomp.Arg(flags, pyseccomp.MASKED_EQ, socket.MSG_FASTOPEN, socket.MSG_FASTOPEN)
            )
    else:
        calls.add_rule(refuse, "socket")
        calls.add_rule(refuse, "connect")
    # asyncio needs a stream pair; a datagram pair could be pointed at a pathname socket.
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
        calls.add_rule(refuse, "socketpair", pyseccomp.Arg(1, pyseccomp.MASKED_EQ, 0xF, kind))
    if not abi.has_scoping:
        for name in ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_send_signal"):
            calls.add_rule(refuse, name, pyseccomp.Arg(0, pyseccomp.NE, os.getpid()))
    nono_py.apply_seccomp(rights)
    calls.load()

    libc = ctypes.CDLL(None, use_errno=True)
    if libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_ABI, 0), (ctypes.c_uint32 * 6)()):  # root keeps no powers
        raise OSError(ctypes.get_errno(), "could not drop capabilities")
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
