"""Two hosts, `near` and `far`, on a network of their own: unshare -nm python network.py COMMAND…

The command runs on `near`, with this file as its remote shell. Each host has its own name and
/dev/shm, and `far` does not see what is in the folder `private`. With `--ssh` before the command,
`far` runs a real sshd instead, with keys that last as long as the network.
"""

import os
import shutil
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
    os.environ.update(UCX_TLS="tcp,self", FOLDER=os.getcwd())
    if command[0] == "--ssh":
        serve_ssh()
        log_in("near", command[1:])
    shell = Path("rsh").absolute()
    shell.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I "{__file__}" --shell "$@"\n')
    shell.chmod(0o755)
    os.environ.update(HYDRA_LAUNCHER="rsh", HYDRA_LAUNCHER_EXEC=str(shell))
    os.environ.update(PRTE_MCA_plm_ssh_agent=str(shell))
    log_in("near", command)


def serve_ssh():
    """Starts an sshd that ends with the command. Neither end reads the user's own files."""
    for folder in ("/run/sshd", "/run/bin"):
        os.mkdir(folder, 0o755)
    for key in ("/run/host", "/run/user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    Path("/run/known").write_text(f"far {Path('/run/host.pub').read_text()}")
    Path("/run/server").write_text(
        f"""
        ListenAddress {ADDRESSES["far"]}
        HostKey /run/host
        AuthorizedKeysFile /run/user.pub
        PasswordAuthentication no
        PermitUserRC no
        StrictModes no
        SetEnv HOME=/run TEST_TAG={os.environ.get("TEST_TAG", "none")}
        """
    )
    Path("/run/client").write_text(
        "IdentityFile /run/user\nIdentitiesOnly yes\nUserKnownHostsFile /run/known\nBatchMode yes\n"
    )
    client = Path("/run/bin/ssh")
    client.write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F /run/client "$@"\n')
    client.chmod(0o755)
    os.environ["PATH"] = f"/run/bin:{os.environ['PATH']}"
    server = ["setpriv", "--pdeathsig", "KILL", "/usr/sbin/sshd", "-D", "-f", "/run/server"]
    with open("sshd.log", "w") as log:
        command = on_host("far", [*server, "-e", "-o", "PidFile=none"])
        sshd = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    while "Server listening" not in Path("sshd.log").read_text():
        if sshd.poll() is not None:
            sys.exit(Path("sshd.log").read_text())
        time.sleep(0.02)


def on_host(host, command):
    enter = ["ip", "netns", "exec", host, "unshare", "--uts"]
    return [*enter, sys.executable, "-I", __file__, "--inside", host, *command]


def log_in(host, command):
    os.execvp("ip", on_host(host, command))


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
