"""Hugging Face models of the real classes, small and with random weights."""

import torch
import transformers as hf

POSITIONS = 12
_SIZES = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
_TEXT = _SIZES | {"intermediate_size": 16, "vocab_size": 30, "initializer_range": 0.5}


def _numbered(*tokens):
    return {token: index for index, token in enumerate(tokens)}


def _wordpieces():
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    return hf.BertTokenizer(vocab=_numbered(*special, *"abcde", *(f"##{c}" for c in "abcde")))


def _bytes(kind, *special):
    return kind(vocab=_numbered(*special, *"Ġabcde", "Ġa"), merges=[("Ġ", "a")])


def _images():
    sizes = {"size": {"shortest_edge": 12}, "crop_size": {"height": 12, "width": 12}}
    return hf.BitImageProcessorPil(**sizes)


FAMILIES = {
    "bert": lambda: (hf.BertConfig(**_TEXT, max_position_embeddings=POSITIONS), _wordpieces()),
    "roberta": lambda: (
        hf.RobertaConfig(**_TEXT, max_position_embeddings=POSITIONS + 2),
        _bytes(hf.RobertaTokenizer, "<s>", "<pad>", "</s>", "<unk>", "<mask>"),
    ),
    "gpt2": lambda: (
        hf.GPT2Config(n_embd=8, n_layer=2, n_head=2, n_positions=POSITIONS, vocab_size=30),
        _bytes(hf.GPT2Tokenizer, "<|endoftext|>"),
    ),
    "llama": lambda: (hf.LlamaConfig(**_TEXT), _wordpieces()),
    "mae": lambda: (hf.ViTMAEConfig(**_SIZES, image_size=12, patch_size=2), _images()),
    "t5": lambda: (
        hf.T5Config(d_model=8, d_kv=4, d_ff=16, num_layers=2, num_heads=2, vocab_size=30),
        _wordpieces(),
    ),
    "dinov2": lambda: (hf.Dinov2Config(**_SIZES, image_size=12, patch_size=4), _images()),
    "resnet": lambda: (
        hf.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1], layer_type="basic"),
        _images(),
    ),
}


def save(family, folder):
    config, processor = FAMILIES[family]()
    torch.manual_seed(1)
    hf.AutoModel.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)
