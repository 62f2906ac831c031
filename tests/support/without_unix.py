"""Takes from this process what Python lacks on Windows. It is no proof of a run there."""

import asyncio
import functools
import os
import select
import signal
import socket
import sys
import time

MODULES = "fcntl grp pty pwd readline resource syslog termios tty uvloop"
NAMES = {
    os: "chown fchmod fchown fork forkpty getegid geteuid getgid getloadavg getpgid getuid killpg mkfifo "
    "nice pipe2 pread pwrite readv register_at_fork sched_getaffinity setsid statvfs sysconf uname "
    "wait writev O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_NONBLOCK WNOHANG",
    select: "epoll kqueue poll",
    signal: "alarm pause pthread_kill pthread_sigmask setitimer "
    "SIGALRM SIGCHLD SIGCONT SIGHUP SIGKILL SIGPIPE SIGQUIT SIGSTOP SIGUSR1 SIGUSR2",
    socket: "AF_UNIX MSG_DONTWAIT MSG_NOSIGNAL SO_REUSEPORT TCP_CORK TCP_QUICKACK TCP_USER_TIMEOUT",
    time: "clock_gettime tzset",
}
LOOP_METHODS = "add_reader add_signal_handler add_writer create_unix_connection"


def take_away():
    socket.socketpair = functools.partial(socket.socketpair, socket.AF_UNIX)  # Windows has one, over TCP
    sys.modules.update(dict.fromkeys(MODULES.split()))
    for module, names in NAMES.items():
        for name in names.split():
            vars(module).pop(name, None)
    for name in LOOP_METHODS.split():
        setattr(asyncio.SelectorEventLoop, name, getattr(asyncio.AbstractEventLoop, name))
