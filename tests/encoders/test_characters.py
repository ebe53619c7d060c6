import torch
from torch.testing import assert_close

from monkeyrun.dataset import Batch
from monkeyrun.encoders.characters import CharacterEncoder
from monkeyrun.graph import Context, Model, Plan, Run
from monkeyrun.model.sequence import EmbeddedSequence
from monkeyrun.testing import check_part
from monkeyrun.vocabulary import Vocabulary

SENTENCES = [["ab", "c"], ["cab", "ab", "x" * 100, "b"], ["ba"]]


def encoder():
    return CharacterEncoder(EmbeddedSequence(Vocabulary(["ab", "c"]), "words", 3), 4, 5)


def test_it_keeps_the_contract():
    check_part(encoder(), {"words": SENTENCES})


def test_a_word_is_its_embedding_and_a_gru_s_reading_of_it():
    part = encoder()
    run = Run(Plan(Model([part]), [part], Context.EVAL), Batch.of({"words": SENTENCES}))
    characters = torch.tensor([[part.alphabet.index(character) for character in "cab"]])
    _, final = part.recurrent.rnn.to_torch()(part.embeddings(characters))
    unknown = part.input_sequence.tables[0].weight[3]
    assert_close(part.temporal_states(run)[1, 0], torch.cat([unknown, final.flatten()]))
