"""A cheap ``blackboard`` and ``python``, for tests that start hundreds.

Most of a command's time is its imports. So one process does those and then forks for each run, which takes
over the caller's streams, folder, variables and process group. Run with a socket's path, this is that
process; with more arguments, it is the caller.
"""

import marshal
import os
import signal
import socket
import sys


def call(address, *arguments):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    socket.send_fds(connection, [b"."], [0, 1, 2])
    with connection.makefile("rwb") as stream:
        marshal.dump((arguments, os.getcwd(), dict(os.environ), os.getpgrp()), stream)
        stream.flush()
        pid = int(stream.readline())
        signal.signal(signal.SIGTERM, lambda number, _: os.kill(pid, number))
        os._exit(int(stream.readline() or 1))


def become(connection):
    import runpy
    import traceback

    for target, descriptor in enumerate(socket.recv_fds(connection, 1, 3)[1]):
        os.dup2(descriptor, target)
        os.close(descriptor)
    (program, *arguments), folder, variables, group = marshal.load(connection.makefile("rb"))
    os.setpgid(0, group)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    connection.sendall(b"%d\n" % os.getpid())
    code = 0
    try:
        if program == "python":
            sys.argv, sys.path[0] = arguments, folder
            runpy.run_path(arguments[0], run_name="__main__")
        else:
            sys.argv = [program, *arguments]
            runpy.run_module("blackboard")
    except SystemExit as stop:
        code = stop.code or 0
    except BaseException:
        traceback.print_exc()
        code = 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        connection.sendall(b"%d\n" % code)


def serve(address):
    import gc
    from importlib import import_module

    from blackboard.cli import COMMANDS
    from blackboard.server.catalogue import load_catalogue

    for module, _ in COMMANDS.values():
        import_module(f"blackboard.cli.{module}")
    load_catalogue()
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.create_server(address, family=socket.AF_UNIX)
    print("ready", flush=True)
    while True:
        connection, _ = listener.accept()
        if not os.fork():
            try:
                listener.close()
                become(connection)
            finally:
                os._exit(0)
        connection.close()


if __name__ == "__main__":
    (call if sys.argv[2:] else serve)(*sys.argv[1:])
