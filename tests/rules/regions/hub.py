"""Problems that wrap Hugging Face architectures, built small and with random weights."""

from tests.graph.bench import problem

_TOP = """
import transformers as hf


def text(rows, length):
    '''Padded on the right, on the left, and not at all, in turn.'''
    kept = torch.randint(1, length, (rows, 1))
    sides = [torch.arange(length) < kept, torch.arange(length) >= kept, torch.ones(rows, length) > 0]
    first = int(torch.randint(2, ()))
    mask = torch.stack([sides[(first + row) % 3][row] for row in range(rows)])
    return torch.randint(99, (rows, length)), mask.long()


def images(rows, side):
    mask = torch.ones(rows, side, side, dtype=torch.int64)
    mask[0, :, int(torch.randint(side // 4, side // 2, ())) :] = 0
    return torch.randn(rows, 3, side, side), mask


def cached(result):
    return result.logits, *(x for layer in result.past_key_values.layers for x in (layer.keys, layer.values))
"""
_TEXT = {"inputs": "*text(3, 24)", "args": "ids, mask"}
_CALL = "self.net(input_ids=ids, attention_mask=mask)"
_SIZES = "hidden_size=64, intermediate_size=96, num_hidden_layers=2, num_attention_heads=4"
_RESNET = "hf.ResNetConfig(embedding_size=16, hidden_sizes=[32, 64], depths=[2, 1], {})"
_BACKBONE = _RESNET.format("out_features=['stage2']")


def _wrap(net, forward, **call):
    return problem(forward, f"self.net = {net}", top=_TOP, **call)


MODELS = {
    "distilbert": _wrap(
        "hf.DistilBertForSequenceClassification("
        "hf.DistilBertConfig(vocab_size=99, n_layers=2, n_heads=4, dim=64, hidden_dim=96))",
        f"{_CALL}.logits",
        **_TEXT,
    ),
    "bert": _wrap(
        f"hf.BertForSequenceClassification(hf.BertConfig(vocab_size=99, {_SIZES}))",
        f"{_CALL}.logits",
        **_TEXT,
    ),
    "gpt2": _wrap(
        "hf.GPT2LMHeadModel("
        "hf.GPT2Config(vocab_size=99, n_embd=64, n_layer=2, n_head=4, bos_token_id=0, eos_token_id=0))",
        f"cached({_CALL})",
        **_TEXT,
    ),
    "llama": _wrap(
        f"hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=104, num_key_value_heads=2, {_SIZES}))",
        f"cached({_CALL})",
        **_TEXT,
    ),
    "t5": _wrap(
        "hf.T5EncoderModel("
        "hf.T5Config(vocab_size=99, d_model=64, d_kv=16, d_ff=96, num_layers=2, num_heads=4))",
        f"{_CALL}.last_hidden_state",
        **_TEXT,
    ),
    "vit": _wrap(
        f"hf.ViTForImageClassification(hf.ViTConfig(image_size=32, patch_size=8, {_SIZES}))",
        "self.net(pixel_values=x).logits",
        inputs="torch.randn(2, 3, 32, 32)",
    ),
    "whisper": _wrap(
        "hf.WhisperModel(hf.WhisperConfig(d_model=64, encoder_layers=2, encoder_attention_heads=4, "
        "encoder_ffn_dim=96, decoder_layers=0, num_mel_bins=16, max_source_positions=20)).encoder",
        "self.net(input_features=x).last_hidden_state",
        inputs="torch.randn(2, 16, 40)",
    ),
    "resnet": _wrap(
        f"hf.ResNetForImageClassification({_RESNET.format('')})",
        "self.net(pixel_values=x).logits",
        inputs="torch.randn(2, 3, 32, 32)",
    ),
    "detr": _wrap(
        f"hf.DetrForObjectDetection(hf.DetrConfig(backbone_config={_BACKBONE}, d_model=64, num_queries=10, "
        "encoder_layers=2, decoder_layers=2, encoder_ffn_dim=96, decoder_ffn_dim=96, "
        "encoder_attention_heads=4, decoder_attention_heads=4))",
        "y = self.net(pixel_values=x, pixel_mask=mask)\n"
        "y.logits, y.pred_boxes, y.last_hidden_state, y.encoder_last_hidden_state",
        inputs="*images(2, 48)",
        args="x, mask",
    ),
}
