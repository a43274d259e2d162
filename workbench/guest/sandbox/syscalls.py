"""The system calls that name a file or reach outside the program. Tests check the numbers."""

from __future__ import annotations

import os
from typing import NamedTuple

IS_ARM = os.uname().machine == "aarch64"
AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_REMOVEDIR = -100, 0x100, 0x200
AT_SYMLINK_FOLLOW, AT_EMPTY_PATH = 0x400, 0x1000
NEWEST_KNOWN = 462  # later ones are answered as an older kernel would


class Syscall(NamedTuple):
    x86_64: int
    aarch64: int | None
    action: str  # the method that handles it
    # A letter for each argument: d, a folder's descriptor; p, a path; l, a path whose last link
    # is not followed; f, AT_ flags; o, the open flags, rename flags or mode; m, an open's mode.
    arguments: str = ""

    @property
    def number(self) -> int | None:
        return self.aarch64 if IS_ARM else self.x86_64


FILES = {
    "open": Syscall(2, None, "open", "pom"),
    "openat": Syscall(257, 56, "open", "dpom"),
    "creat": Syscall(85, None, "open", "pm"),
    "stat": Syscall(4, None, "read", "p"),
    "lstat": Syscall(6, None, "read", "l"),
    "newfstatat": Syscall(262, 79, "read", "dp-f"),
    "statx": Syscall(332, 291, "read", "dpf"),
    "statfs": Syscall(137, 43, "read", "p"),
    "access": Syscall(21, None, "read", "p"),
    "faccessat": Syscall(269, 48, "read", "dp"),
    "faccessat2": Syscall(439, 439, "read", "dp-f"),
    "readlink": Syscall(89, None, "read", "l"),
    "readlinkat": Syscall(267, 78, "read", "dl"),
    "chdir": Syscall(80, 49, "read", "p"),
    "execve": Syscall(59, 221, "read", "p"),
    "execveat": Syscall(322, 281, "read", "dp--f"),
    "getxattr": Syscall(191, 8, "read", "p"),
    "lgetxattr": Syscall(192, 9, "read", "l"),
    "listxattr": Syscall(194, 11, "read", "p"),
    "llistxattr": Syscall(195, 12, "read", "l"),
    "inotify_add_watch": Syscall(254, 27, "read", "-p"),
    "getcwd": Syscall(79, 17, "name_cwd"),
    "getdents64": Syscall(217, 61, "list_folder"),
    "truncate": Syscall(76, 45, "truncate", "p"),
    "chmod": Syscall(90, None, "change", "p"),
    "fchmod": Syscall(91, 52, "change", "d"),
    "fchmodat": Syscall(268, 53, "change", "dp"),
    "fchmodat2": Syscall(452, 452, "change", "dp-f"),
    "chown": Syscall(92, None, "change", "p"),
    "lchown": Syscall(94, None, "change", "l"),
    "fchown": Syscall(93, 55, "change", "d"),
    "fchownat": Syscall(260, 54, "change", "dp--f"),
    "utime": Syscall(132, None, "change", "p"),
    "utimes": Syscall(235, None, "change", "p"),
    "futimesat": Syscall(261, None, "change", "dp"),
    "utimensat": Syscall(280, 88, "change", "dp-f"),
    "setxattr": Syscall(188, 5, "change", "p"),
    "lsetxattr": Syscall(189, 6, "change", "l"),
    "fsetxattr": Syscall(190, 7, "change", "d"),
    "removexattr": Syscall(197, 14, "change", "p"),
    "lremovexattr": Syscall(198, 15, "change", "l"),
    "fremovexattr": Syscall(199, 16, "change", "d"),
    "mkdir": Syscall(83, None, "make_folder", "lo"),
    "mkdirat": Syscall(258, 34, "make_folder", "dlo"),
    "mknod": Syscall(133, None, "make", "l"),
    "mknodat": Syscall(259, 33, "make", "dl"),
    "symlink": Syscall(88, None, "make", "-l"),
    "symlinkat": Syscall(266, 36, "make", "-dl"),
    "link": Syscall(86, None, "link", "ll"),
    "linkat": Syscall(265, 37, "link", "dldlf"),
    "unlink": Syscall(87, None, "remove", "l"),
    "unlinkat": Syscall(263, 35, "remove", "dlf"),
    "rmdir": Syscall(84, None, "remove_folder", "l"),
    "rename": Syscall(82, None, "rename", "ll"),
    "renameat": Syscall(264, 38, "rename", "dldl"),
    "renameat2": Syscall(316, 276, "rename", "dldlo"),
}
OUTSIDE = {
    "bind": Syscall(49, 200, "bind"),
    "connect": Syscall(42, 203, "connect"),
    "sendto": Syscall(44, 206, "send_to"),
    "sendmsg": Syscall(46, 211, "send_message"),
    "sendmmsg": Syscall(307, 269, "send_messages"),
    "kill": Syscall(62, 129, "signal"),
    "tkill": Syscall(200, 130, "signal"),
    "rt_sigqueueinfo": Syscall(129, 138, "signal"),
    "tgkill": Syscall(234, 131, "signal_thread"),
    "pidfd_send_signal": Syscall(424, 424, "signal_descriptor"),
    "mq_open": Syscall(240, 180, "queue"),
    "mq_unlink": Syscall(241, 181, "queue"),
    "msgget": Syscall(68, 186, "queue"),
    "mount": Syscall(165, 40, "administer"),
    "move_mount": Syscall(429, 429, "administer"),
    "mount_setattr": Syscall(442, 442, "administer"),
    "umount2": Syscall(166, 39, "administer"),
    "chroot": Syscall(161, 51, "administer"),
    "pivot_root": Syscall(155, 41, "administer"),
    "setns": Syscall(308, 268, "administer"),
    "reboot": Syscall(169, 142, "administer"),
    "swapon": Syscall(167, 224, "administer"),
    "swapoff": Syscall(168, 225, "administer"),
    "sethostname": Syscall(170, 161, "administer"),
    "open_by_handle_at": Syscall(304, 265, "administer"),
}
# Other ways to the same ends. Libraries do without them, as they must on older kernels.
ABSENT = {
    "io_uring_setup": Syscall(425, 425, ""),
    "openat2": Syscall(437, 437, ""),
}
LSEEK = Syscall(8, 62, "")
SOCKET = Syscall(41, 198, "")
