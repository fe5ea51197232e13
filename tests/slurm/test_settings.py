import pytest
import yaml
from pydantic import ValidationError

from crossdock_proto.sbatch import read_template
from crossdock_proto.setup import Setup
from crossdock_proto.slurm import SlurmCluster, SlurmTarget

SETUP = """
clusters:
  hpc: {kind: slurm, capacity: {gpu: 4}, ssh: {host: login.example.org, user: ml}, workdir: /scratch/crossdock}
queues:
  train-half-gpu:
    resources: {gpu: 0.5, cpu: 2, memory: 6Gi}
    time_limit: 1h
    targets:
      - {cluster: hpc, sbatch: {partition: gpu, gres: "shard:2"}}
"""
TEMPLATE = "#!/bin/bash -l\n#SBATCH -p gpu\n\nmodule load cuda/${CUDA:-12}\n{{command}}\n"


def test_a_set_up_file_loads_and_survives_being_stored():
    setup = Setup.model_validate(yaml.safe_load(SETUP))
    assert setup.clusters["hpc"].ssh.port == 22
    assert setup.queues["train-half-gpu"].targets[0].sbatch == {"partition": "gpu", "gres": "shard:2"}
    assert Setup.read(setup.model_dump_json()) == setup


def test_directives_are_taken_in_any_spelling():
    target = SlurmTarget(
        sbatch={"-p": "gpu", "--QOS": "high", "cpus_per_task": 4, "exclusive": True, "mem": 0}
    )
    assert target.sbatch == {
        "partition": "gpu",
        "qos": "high",
        "cpus-per-task": "4",
        "exclusive": True,
        "mem": "0",
    }


def test_a_templates_directives_are_read_as_sbatch_reads_them():
    template = read_template(
        "#!/bin/sh\n# Ours\n#SBATCH -pgpu -A lab --qos high -H # why\n##SBATCH --mem=1T\n"
        '#SBATCH --comment="two words" --exclusive --wckey={{ team }}\n{{command}}'
    )
    assert template.directives == {
        "partition": "gpu",
        "account": "lab",
        "qos": "high",
        "hold": True,
        "comment": "two words",
        "exclusive": True,
        "wckey": "{{team}}",
    }


def test_a_template_saved_on_windows_reads_the_same():
    assert read_template("\ufeff" + TEMPLATE.replace("\n", "\r\n")) == read_template(TEMPLATE)


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ({"sbatch": {"job-name": "mine"}}, "--job-name cannot be set"),
        ({"sbatch": {"out": "x.log"}}, "--output cannot be set"),
        ({"sbatch": {"array": "1-4"}}, "runs once"),
        ({"sbatch": {"p": "a", "partition": "b"}}, "given twice"),
        ({"sbatch": {"comment": "a\n#SBATCH --mem=1T"}}, "one line"),
        ({"sbatch": {"partition": ["a", "b"]}}, "needs text"),
        ({"sbatch": {"partition=gpu": True}}, "not an sbatch option"),
        ({"sbatch": yaml.safe_load("time: 1:30:00")}, "in quotes"),
        ({"sbatch": "--partition=gpu"}, "as a map"),
        ({"sbatch": {f"option{n}": n for n in range(201)}}, "more than 200"),
        ({"template": "module load cuda"}, "must hold {{command}} once"),
        ({"template": "# {{command}}"}, "must hold {{command}} once"),
        ({"template": "{{command}}\n{{command}}"}, "must hold {{command}} once"),
        ({"template": 'srun "{{command}}"'}, "without quotes"),
        (
            {"template": "true\n{{comand}}"},
            "line 2: {{comand}} is not a placeholder; did you mean {{command}}?",
        ),
        ({"template": "#SBATCH -J mine\n{{command}}"}, "line 1: --job-name cannot be set"),
        ({"template": "#SBATCH --gres=gpu:{{gpus}}\n{{command}}"}, "Crossdock itself adds"),
        ({"template": "#SBATCH hetjob\n{{command}}"}, "not an sbatch option"),
        ({"template": "true\n#SBATCH -p gpu\n{{command}}"}, "line 2: sbatch ignores a directive below"),
        ({"template": "#!/bin/tcsh\n{{command}}"}, "script for sh"),
    ],
)
def test_a_bad_target_is_refused_with_its_cause(target, words):
    with pytest.raises(ValidationError) as refused:
        SlurmTarget.model_validate(target)
    assert words in refused.value.errors()[0]["msg"]


@pytest.mark.parametrize("workdir", ["scratch", "~/crossdock", "/", "/scratch/%u"])
def test_a_workdir_that_slurm_cannot_use_is_refused(workdir):
    with pytest.raises(ValidationError, match="workdir"):
        SlurmCluster(kind="slurm", workdir=workdir)
