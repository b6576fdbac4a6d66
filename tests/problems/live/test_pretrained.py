import pytest
import torch
from torch import nn

from tests.problems.live.written import agree, rebuilt, staged

transformers = pytest.importorskip("transformers")
IDS = torch.randint(20, (2, 5))
SIZES = {"vocab_size": 20, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}


def bert(**more):
    return transformers.BertModel(transformers.BertConfig(**SIZES, intermediate_size=8, **more))


def test_a_checkpoint_is_rebuilt_by_its_constructor(tmp_path):
    config = transformers.LlamaConfig(**SIZES, intermediate_size=8, tie_word_embeddings=True)
    transformers.LlamaForCausalLM(config).save_pretrained(tmp_path / "saved")
    model = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "saved", dtype=torch.bfloat16, attn_implementation="eager"
    )
    model(IDS, output_hidden_states=True)
    found = staged(model, tmp_path, input_ids=IDS)
    source = found.problem.source
    assert "LlamaConfig(" in source and "tree.add(" not in source and str(tmp_path) not in source
    twin = rebuilt(found)
    assert twin.lm_head.weight is twin.model.embed_tokens.weight and twin.dtype == torch.bfloat16
    assert len(twin(IDS, output_attentions=True).attentions) == 1
    assert len(twin(IDS, output_hidden_states=True).hidden_states) == 2


def test_only_changes_to_a_model_are_written(tmp_path):
    model = bert()
    model.pooler.dense, model.embeddings.LayerNorm.eps = nn.Linear(8, 3), 0.5
    model.encoder.layer[0].output.dense = nn.Sequential(nn.Linear(8, 8))
    source = staged(model, tmp_path, IDS).problem.source
    assert source.count("tree.add(") == 2 and "eps=0.5" in source and "BertConfig(" in source


def test_a_model_inside_the_users_own(tmp_path):
    class Ranker(transformers.BertPreTrainedModel):
        def __init__(self, inner):
            super().__init__(inner.config)
            self.bert, self.head = inner, nn.Linear(8, 1)

        def forward(self, batch):
            return self.head(self.bert(**batch, output_hidden_states=True).hidden_states[0])

    model, batch = Ranker(bert()), transformers.BatchEncoding({"input_ids": IDS})
    found = staged(model, tmp_path, batch)
    twin = rebuilt(found)
    assert twin.config is twin.bert.config and "BertConfig(" in found.problem.source
    agree(twin, model, batch)
