"""A real Slurm of two nodes, in network and process namespaces that end with the test.

Its clients run only in there, with SLURM_CONF set: without it they would look for a controller.
"""

import os
import shutil
import socket
import subprocess
import time

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare", "nsenter")
GPUS_A_NODE = 2

CONFIGURATION = """\
ClusterName=loopback
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge.socket,cred_expire=5
StateSaveLocation={home}/state
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/%n.pid
SlurmdSpoolDir={home}/%n
TmpFS={home}/%n
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
GresTypes=gpu
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port=17001 CPUs=4 Gres=gpu:{gpus}
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 Port=17002 CPUs=4 Gres=gpu:{gpus}
PartitionName=all Nodes=n1,n2 Default=YES
"""

# Name look-up fails unless the loopback interface has a second address.
START = """\
set -e
ip link set lo up
ip address add 127.0.0.2/8 dev lo
munged --force --socket munge.socket --key-file munge.key --pid-file munge.pid \\
    --log-file munge.log --seed-file munge.seed
slurmctld -D >controller.log 2>&1 &
for node in n1 n2; do slurmd -D -N $node >$node.log 2>&1 & done
echo started
wait
"""


def available():
    return os.geteuid() == 0 and all(map(shutil.which, PROGRAMS))


def wait_until(condition, seconds, pause=0.3):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)


class LoopbackSlurm:
    def __init__(self, home, program):
        self._write_files(home)
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("SLURM")},
            "PATH": f"{program.parent}:{os.environ['PATH']}",
            "SLURM_CONF": str(home / "slurm.conf"),
            "OMP_NUM_THREADS": "1",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,tcp",
            "OMPI_MCA_btl_tcp_if_include": "lo",
            "OMPI_MCA_mpi_yield_when_idle": "1",
        }
        self.holder = subprocess.Popen(
            ["unshare", "--net", "--pid", "--mount-proc", "--kill-child", "sh", "-c", START],
            cwd=home,
            env=self.environment,
            stdout=subprocess.PIPE,
        )

    @staticmethod
    def _write_files(home):
        for name in ("state", "n1", "n2"):
            (home / name).mkdir()
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(os.urandom(64))
        host = socket.gethostname().split(".")[0]
        (home / "slurm.conf").write_text(
            CONFIGURATION.format(host=host, home=home, gpus=GPUS_A_NODE)
        )
        for gpu in range(GPUS_A_NODE):  # stand-ins, which only the scheduler counts
            (home / f"gpu{gpu}").touch()
        (home / "gres.conf").write_text(f"Name=gpu File={home}/gpu[0-{GPUS_A_NODE - 1}]\n")

    def wait_for_nodes(self):
        assert self.holder.stdout.readline() == b"started\n"
        wait_until(lambda: self.run("sinfo", "-h", "-o", "%D %t").stdout == "2 idle\n", 60)

    def stop(self):
        self.holder.kill()
        self.holder.communicate()

    def run(self, *command, cwd="/", **variables):
        spaces = {"net": "net", "pid": "pid_for_children", "mount": "mnt"}
        enter = [f"--{kind}=/proc/{self.holder.pid}/ns/{name}" for kind, name in spaces.items()]
        return subprocess.run(
            ["nsenter", *enter, f"--wd={cwd}", *map(str, command)],
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def submit(self, *command, **options):
        result = self.run(*command, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout.split()[-1]

    def describe(self, job):
        return self.run("scontrol", "show", "job", job).stdout

    def finish(self, job, seconds=120):
        """Waits for the job to end for good, and describes it."""
        wait_until(lambda: not self.run("squeue", "-h", "-j", job).stdout, seconds)
        return self.describe(job)
