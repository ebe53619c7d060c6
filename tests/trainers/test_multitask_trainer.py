from monkeyrun.dataset import BatchingScheme, load
from monkeyrun.graph import Model
from monkeyrun.trainers import CrossEntropyTrainer, MultitaskTrainer
from monkeyrun.trainers.base_trainer import Rig
from tests.trainers.workshop import batch, heads


def test_trainers_take_turns_each_on_its_own_data(tmp_path):
    (tmp_path / "words").write_text("f\ng\nh\n")
    own = load("own", ["source", "label"], [str(tmp_path / "words")] * 2)

    def start(seen):
        trainers = [CrossEntropyTrainer([head]) for head in heads()]
        for index, trainer in enumerate(trainers):
            trainer.train = lambda b, *_, i=index: seen.append((i, b["source"])) or 1
        multitask = MultitaskTrainer(trainers, [None, own])
        multitask.attach(Rig(Model(multitask.roots()), batching=BatchingScheme(2)))
        return multitask

    seen = []
    first = start(seen)
    for step in range(3):
        first.train(batch("a"), step, step)
    resumed = start(seen)
    resumed.load_state_dict(first.state_dict())
    for step in range(3, 6):
        resumed.train(batch("a"), step, step)
    main, both, last = (0, [["a"]]), (1, [["f"], ["g"]]), (1, [["h"]])
    assert seen == [main, both, main, last, main, both]
