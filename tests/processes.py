"""Commands in processes of their own, forked from a server that has imported torch once."""

import itertools
import multiprocessing
import os
import signal
import socket
import sys
import threading
from pathlib import Path

from tests import toy

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["torch._dynamo", "monkeyrun.experiment.train"])

# Two tasks take turns: one accumulates, and one has sampled rewards. A third trainer has a probe
# behind a view, which opens later. The embeddings' gradients are sparse, and the rate is scheduled.
EVERYTHING = """
[view]
class=model.gradient_blocking.TemporalStatefulView
blocked_object=<encoder>
unblock_at_step=9

[tagger]
class=decoders.SequenceLabeler
encoders=[<view>]
vocabulary=<letters>
data_id="tags"

[classifier]
class=decoders.Classifier
encoders=[<encoder>]
vocabulary=<letters>
data_id="label"
layers=[]

[cost]
class=trainers.CostObjective
decoder=<decoder>

[label_cost]
class=trainers.CostObjective
decoder=<classifier>
weight=0.5

[reward]
class=trainers.rl_trainer.ReinforceObjective
decoder=<decoder>
reward_function=evaluators.Accuracy
subtract_baseline=True

[accumulating]
class=trainers.DelayedUpdateTrainer
objectives=[<cost>, <label_cost>]
batches_per_update=2
optimizer=<optimizer>
clip_global_norm=1.0
l2_weight=1e-4

[other_task]
class=trainers.GenericTrainer
objectives=[<reward>]
optimizer=<optimizer>

[turns]
class=trainers.MultitaskTrainer
trainers=[<accumulating>, <other_task>]
datasets=[None, <val>]

[probing]
class=trainers.CrossEntropyTrainer
decoders=[<tagger>]

[rate]
class=functions.Plateau
learning_rate=<noam>
factor=0.9

[noam]
class=functions.noam_decay
learning_rate=0.2
model_dimension=4
warmup_steps=5
"""
EVERYTHING_ON = toy.sets(
    "trainer=[<turns>, <probing>]",
    "optimizer.lr=<rate>",
    "encoder.sparse_gradients=True",
    "weight_average=0.9",
)


def _sabotage(how, count, argument):
    """Arranges for a signal at the `count`th batch, or for a kill at that fsync after the first."""
    from monkeyrun.training.loop import Loop

    calls, fsyncs = itertools.count(1), itertools.count(1)
    train, fsync = Loop._train, os.fsync

    def kill():
        os.kill(os.getpid(), signal.SIGKILL)

    def dying_fsync(descriptor):
        return kill() if next(fsyncs) == count else fsync(descriptor)

    def train_and_die(self, batch):
        if how == "saving":
            os.fsync = dying_fsync
        elif next(calls) == count:
            if how == "timer":
                threading.Timer(argument, kill).start()
            else:
                os.kill(os.getpid(), argument)
        return train(self, batch)

    Loop._train = train_and_die


def _main(folder, arguments, environment, sabotage):
    from monkeyrun.cli import main

    os.chdir(folder)
    os.environ.update(environment)
    os.dup2(os.open(f"log.{environment['RANK']}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    if sabotage:
        _sabotage(*sabotage)
    sys.exit(main(arguments))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def launch(arguments, processes=1, sabotage=None, victim=0):
    """Runs a command as torchrun would, and gives each process's exit code."""
    shared = {"WORLD_SIZE": str(processes), "MASTER_ADDR": "127.0.0.1", "MONKEYRUN_THREADS": "1"}
    shared |= {"MASTER_PORT": str(free_port()), "GLOO_SOCKET_IFNAME": "lo"}
    children = []
    for rank in range(processes):
        own = Path.cwd(), arguments, shared | {"RANK": str(rank)}, rank == victim and sabotage
        children.append(_CONTEXT.Process(target=_main, args=own))
        children[-1].start()
    try:
        for child in children:
            child.join(300)
        return [child.exitcode for child in children]
    finally:
        for child in children:
            child.kill()


def log(rank=0):
    return Path(f"log.{rank}").read_text()
