"""What a container runs. YARN pastes it unescaped into `bash -c "..."`, so no text of a user's goes in."""

BUNDLE = "bundle"  # where a container finds it, unpacked
_LOGS = "1><LOG_DIR>/stdout 2><LOG_DIR>/stderr"


def master_command() -> str:
    return f"/bin/sh {BUNDLE}/master.sh {_LOGS}"


def worker_command(coordinator: tuple[str, int], name: str, node: str) -> str:
    return f"/bin/sh {BUNDLE}/worker.sh $PWD/scratch {coordinator[0]} {coordinator[1]} {name} {node} {_LOGS}"
