"""The words that put a program into a real Apptainer or bubblewrap container."""

import contextlib
import os
import shutil

from harness import BUILD, SOURCE, require


def tool(name):
    prefix = os.environ.get("RANKRUN_TEST_CONTAINERS")
    require(prefix, "RANKRUN_TEST_CONTAINERS, a prefix with apptainer and bubblewrap")
    return f"{prefix}/bin/{name}"


def apptainer(shell, options):
    """The words before a program. The image is a folder that borrows this host's programs."""
    image = shell.folder / "image"
    borrowed = {"/usr", "/etc/alternatives", str(SOURCE), str(BUILD)}
    borrowed |= set(filter(None, [os.environ.get("RANKRUN_TEST_FRAMEWORKS")]))
    for folder in "/tmp", "/proc", "/sys", "/dev", "/var/tmp", "/root", *borrowed:
        (image / f".{folder}").mkdir(parents=True, exist_ok=True)
    for link in "bin", "lib", "lib64", "sbin":
        with contextlib.suppress(FileExistsError):
            (image / link).symlink_to(f"usr/{link}")
    for file in "passwd", "group", "ld.so.cache":
        shutil.copy(f"/etc/{file}", image / "etc")
    mounts = ",".join(sorted(borrowed))
    # An image cannot know that the tests must stay on loopback.
    kept = [
        f"--env={name}={value}"
        for name, value in shell.env.items()
        if name.startswith(("UCX_", "GLOO_", "OMPI_MCA", "RR_TEST")) and "," not in value
    ]
    return [tool("apptainer"), "--silent", "exec", "--no-privs", *options.split(), "-B", mounts, *kept, image]


def pyxis(*options):
    """A stand-in for `srun --container-image IMAGE --no-container-mount-home`, to put after srun.

    The task starts in a container that has an empty home folder, and none of Slurm's commands.
    """
    hidden = [shutil.which(name) for name in ("srun", "scontrol", "scancel", "squeue", "sattach")]
    hiding = [word for path in hidden for word in ("--ro-bind", "/dev/null", path)]
    home = ["--tmpfs", "/home", "--dir", "/home/me", "--setenv", "HOME", "/home/me"]
    return [tool("bwrap"), "--dev-bind", "/", "/", *home, *hiding, *options]
