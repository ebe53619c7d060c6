import pytest

from monkeyrun.attention import Attention
from monkeyrun.attention.scaled_dot_product import MultiHeadAttention
from monkeyrun.decoders import Decoder
from monkeyrun.errors import UserError
from tests.attention.cases import ATTENTIONS
from tests.decoders.cases import rnn_decoder
from tests.model import harness
from tests.model.harness import TAGS, frames

each_attention = pytest.mark.parametrize("name", ATTENTIONS)


@each_attention
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cell": "LSTM", "fed": True, "start": "concat"},
        {"cell": "NematusGRU", "conditional": True, "fed": True, "start": "linear"},
    ],
    ids=["GRU", "fed LSTM", "conditional"],
)
def test_formula(name, options, tmp_path):
    harness.assert_formula(rnn_decoder(name, **options), tmp_path)


@each_attention
def test_rules(name):
    decoder = rnn_decoder(name, fed=True).build()
    harness.assert_rules(decoder.attentions[0])
    harness.assert_rules(decoder)


@each_attention
def test_bf16(name):
    harness.assert_bf16_is_near_float32(rnn_decoder(name, fed=True, conditional=True).build())


@each_attention
def test_a_decoder_learns_what_only_its_attention_can_see(name):
    harness.assert_learns(rnn_decoder(name).build())


def test_decoders_of_two_sizes_cannot_share_an_attention():
    attention = Attention(frames())
    Decoder([], TAGS, "target", 5, embedding_size=3, rnn_size=4, attentions=[attention])
    with pytest.raises(UserError, match="already serves a decoder of size 4"):
        Decoder([], TAGS, "target", 5, embedding_size=3, rnn_size=5, attentions=[attention])


def test_dot_products_need_equal_widths():
    attentions = [MultiHeadAttention(2, frames())]
    with pytest.raises(UserError, match="4 wide, and the decoder's state 6"):
        Decoder([], TAGS, "target", 5, embedding_size=3, rnn_size=6, attentions=attentions)
