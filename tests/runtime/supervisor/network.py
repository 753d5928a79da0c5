"""Two hosts, `near` and `far`, on a network of their own: unshare -nm python network.py COMMAND…

The command runs on `near`, with this file as its remote shell. Each host has its own name and
/dev/shm, and `far` does not see what is in the folder `private`.
"""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

ADDRESSES = {"near": "192.0.2.1", "far": "192.0.2.2"}


def run(line):
    return subprocess.run(line.split(), check=True, capture_output=True, text=True).stdout


def build(command):
    for line in ["mount -t tmpfs none /run", "mount -t sysfs none /sys"]:
        run(line)
    Path("/run/hosts").write_text(
        "127.0.0.1 localhost\n" + "".join(f"{ADDRESSES[host]} {host}\n" for host in ADDRESSES)
    )
    run("mount --bind /run/hosts /etc/hosts")
    for host in ADDRESSES:
        run(f"ip netns add {host}")
    run("ip link add wire netns near type veth peer name wire netns far")
    for host, address in ADDRESSES.items():
        for line in [f"address add {address}/24 dev wire", "link set wire up", "link set lo up"]:
            run(f"ip -n {host} {line}")
    while not all("state UP" in run(f"ip -n {host} link show wire") for host in ADDRESSES):
        time.sleep(0.05)
    shell = Path("rsh").absolute()
    shell.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I "{__file__}" --shell "$@"\n')
    shell.chmod(0o755)
    os.environ.update(HYDRA_LAUNCHER="rsh", HYDRA_LAUNCHER_EXEC=str(shell), UCX_TLS="tcp,self")
    os.environ.update(PRTE_MCA_plm_ssh_agent=str(shell), FOLDER=os.getcwd())
    log_in("near", command)


def log_in(host, command):
    enter = ["ip", "netns", "exec", host, "unshare", "--uts"]
    os.execvp("ip", [*enter, sys.executable, "-I", __file__, "--inside", host, *command])


def settle(host, command):
    socket.sethostname(host)
    run("mount -t tmpfs none /dev/shm")
    if host == "far" and Path(os.environ["FOLDER"], "private").exists():
        run(f"mount -t tmpfs none {os.environ['FOLDER']}/private")
    os.execvp(command[0], command)


if sys.argv[1] == "--shell":
    host, *words = (word for at, word in enumerate(sys.argv[2:]) if at or word != "-x")
    if host not in ADDRESSES or Path(os.environ["FOLDER"], f"{host} is down").exists():
        sys.exit(f"rsh: {host}: no route to host")
    log_in(host, ["sh", "-c", " ".join(words)])
elif sys.argv[1] == "--inside":
    settle(sys.argv[2], sys.argv[3:])
else:
    build(sys.argv[1:])
