"""All that the submitter runs on the login node. Each is a POSIX shell program, and one round trip."""

from collections.abc import Mapping, Sequence
from shlex import join, quote

from crossdock_launching.diagnosis import LOG_TAIL_BYTES
from crossdock_slurm_submitter.layout import Layout
from crossdock_slurm_submitter.script import Script

BEGIN = "--crossdock-begin--"
"""What comes before it, on either stream, is from the user's login scripts."""
END_OF_FILES = "--crossdock-end-of-files--"
END_OF_JOBS = "--crossdock-end-of-jobs--"
UNWRITABLE = 73
"""The exit status of `submit` when it could not write to the workdir."""

COLUMNS = (
    "Name",
    "JobID",
    "State",
    "exit_code",
    "Partition",
    "NodeList",
    "TimeLimit",
    "TimeUsed",
    "tres-alloc",
    "PreemptTime",
    "Reason",
)


def framed(program: str, env: Mapping[str, str]) -> str:
    """In braces, so that the shell runs nothing of a program that arrives cut short."""
    exports = "".join(f"export {name}={quote(value)}\n" for name, value in env.items())
    # A login script's SQUEUE_PARTITION would hide jobs, and its SBATCH_* would override directives.
    return f"""{{
for name in $(env | sed -n -E 's/^((SBATCH|SQUEUE|SCANCEL)_[A-Z0-9_]*)=.*/\\1/p'); do unset "$name"; done
{exports}echo {BEGIN}; echo {BEGIN} >&2
{program}
}} </dev/null
"""


def observe(layout: Layout) -> str:
    """Files come first: a job whose log is listed, and that squeue then omits, is over."""
    jobs, columns = quote(layout.jobs), ",".join(f"{column}:|" for column in COLUMNS)
    return f"""if [ -d {jobs} ]; then ls {jobs} || exit; fi
echo {END_OF_FILES}
squeue --noheader --all --states=all --user="$(id -u)" --Format={quote(columns)} || exit
echo {END_OF_JOBS}"""


def submit(layout: Layout, job_name: str, token: str, script: Script) -> str:
    """printf is built into the shell, so the token is on no command line."""
    folder, token_file = quote(layout.folder(job_name)), quote(layout.token(job_name))
    log = '"${id%%;*}"'.join(map(quote, layout.log(job_name, "%j").split("%j")))
    return f"""mkdir -p {quote(layout.workdir)} && (
  umask 077 && mkdir -p {folder} &&
  printf %s {quote(token)} >{token_file}.$$ && mv -f {token_file}.$$ {token_file}
) || exit {UNWRITABLE}
answer=$(printf %s {quote(script.text)} | sbatch --parsable --ignore-pbs {join(script.options)}) || exit
printf '%s\\n' "$answer"
id=$(printf '%s\\n' "$answer" | grep -E '^[0-9]+(;.*)?$' | tail -n 1)
[ -z "$id" ] || true >>{log} || true"""


def cancel(job_name: str, job_id: str) -> str:
    """By name as well, since a controller that lost its state gives an id out again."""
    return join(["scancel", f"--name={job_name}", job_id])


def read_log(layout: Layout, job_name: str, job_id: str | None) -> str:
    logs = quote(layout.log(job_name, job_id)) if job_id else _logs(layout, job_name)
    return f'for log in {logs}; do [ ! -f "$log" ] || tail -c {LOG_TAIL_BYTES} "$log"; done'


def remove(layout: Layout, job_name: str) -> str:
    """The logs go last: while one is there, `observe` shows the job and its removal is tried again."""
    folder = quote(layout.folder(job_name))
    return f"""rm -rf {folder} 2>/dev/null || {{ chmod -R u+rwX {folder}; rm -rf {folder}; }} || exit
rm -f {_logs(layout, job_name)}"""


def sweep(layout: Layout, job_names: Sequence[str]) -> str:
    """Remove those of the folders that no submit has touched for a day."""
    folders = join(layout.folder(name) for name in job_names)
    return f"find {folders} -prune -mtime +0 -exec rm -rf {{}} +"


def _logs(layout: Layout, job_name: str) -> str:
    return "*".join(map(quote, layout.log(job_name, "%j").split("%j")))
