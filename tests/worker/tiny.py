"""Tiny models with random weights, one for each way of remembering a text, and a way to run them."""

import string

import numpy as np
from gguf import GGUFWriter, TokenType

from aide_daemon.conversation.events import assemble
from aide_daemon.conversation.messages import Message, Speaker
from aide_daemon.conversation.request import ChatRequest, Sampling
from aide_daemon.errors import AideError
from aide_daemon.worker.loading import Options, load
from aide_daemon.worker.tuning import Tuning

# Plain attention, a sliding window, a recurrent state, and that state mixed with attention.
ARCHITECTURES = ("llama", "gemma3", "mamba", "lfm2")
WIDTH, HEADS, LAYERS, WINDOW = 64, 2, 2, 16
LETTERS = list(string.ascii_letters)
TOKENS = [
    ("<unk>", TokenType.UNKNOWN),
    *[(text, TokenType.CONTROL) for text in ("<s>", "</s>", "<|im_start|>", "<|im_end|>")],
    *[(text, TokenType.USER_DEFINED) for text in ("<tool_call>", "</tool_call>", "<think>", "</think>")],
    *[(f"<0x{byte:02X}>", TokenType.BYTE) for byte in range(256)],
    *[(text, TokenType.NORMAL) for text in ("▁", *LETTERS)],
]
ID = {text: index for index, (text, _) in enumerate(TOKENS)}

# llama.cpp rounds the same in every batch only on one thread, with flash attention, below 64 rows.
EXACT = Tuning(threads=1, batch=48, flash_attention=True)


def _layer(architecture, index, width, heads, key_heads):
    square, head = (width, width), (width // heads,)
    shared = (width // heads * key_heads, width)
    attention = {
        f"attn_{name}.weight": shared if name in "kv" else square for name in ("q", "k", "v", "output")
    }
    head_norms = {"attn_q_norm.weight": head, "attn_k_norm.weight": head}
    forward = {f"ffn_{name}.weight": square for name in ("gate", "up", "down")} | {
        "ffn_norm.weight": (width,)
    }
    convolution = {
        "shortconv.conv.weight": (width, 3),
        "shortconv.in_proj.weight": (3 * width, width),
        "shortconv.out_proj.weight": square,
    }
    shapes = {
        "llama": attention | forward,
        "gemma3": attention
        | head_norms
        | forward
        | {"post_attention_norm.weight": (width,), "post_ffw_norm.weight": (width,)},
        "lfm2": (attention | head_norms if index else convolution) | forward,
        "mamba": {
            "ssm_in.weight": (4 * width, width),
            "ssm_conv1d.weight": (2 * width, 4),
            "ssm_conv1d.bias": (2 * width,),
            "ssm_x.weight": (4 + 2 * 16, 2 * width),
            "ssm_dt.weight": (2 * width, 4),
            "ssm_dt.bias": (2 * width,),
            "ssm_a": (2 * width, 16),
            "ssm_d": (2 * width,),
            "ssm_out.weight": (width, 2 * width),
        },
    }[architecture]
    return {f"blk.{index}.{name}": shape for name, shape in (shapes | {"attn_norm.weight": (width,)}).items()}


def write_model(
    path,
    architecture="llama",
    template=None,
    rope_base=10000.0,
    blur=0.0,
    pooling=None,
    width=WIDTH,
    heads=HEADS,
    key_heads=HEADS,
):
    """It writes letters without end. `blur` gives a near copy, which agrees with it only some of the time."""
    writer = GGUFWriter(path, architecture)
    writer.add_context_length(4096)
    writer.add_embedding_length(width)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(0 if architecture == "mamba" else width)
    writer.add_head_count(0 if architecture == "mamba" else heads)
    if key_heads != heads and architecture != "lfm2":
        writer.add_head_count_kv(key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(rope_base)
    if architecture == "gemma3":
        writer.add_sliding_window(WINDOW)
        writer.add_sliding_window_pattern(2)
    if architecture == "lfm2":
        writer.add_head_count_kv([0, key_heads])
        writer.add_shortconv_l_cache(3)
    if architecture == "mamba":
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(2 * width)
        writer.add_ssm_state_size(16)
        writer.add_ssm_time_step_rank(4)
    if pooling:
        writer.add_pooling_type(pooling)
    writer.add_tokenizer_model("llama")
    writer.add_token_list([text for text, _ in TOKENS])
    writer.add_token_types([kind for _, kind in TOKENS])
    writer.add_token_scores([0.0] * len(TOKENS))
    if template:
        writer.add_chat_template(template)

    last_norm = "token_embd_norm.weight" if architecture == "lfm2" else "output_norm.weight"
    table = (len(TOKENS), width)
    shapes = {"token_embd.weight": table, "output.weight": table, last_norm: (width,)}
    for index in range(LAYERS):
        shapes |= _layer(architecture, index, width, heads, key_heads)
    random, noise = np.random.default_rng(7), np.random.default_rng(8)
    for name, shape in shapes.items():
        values = (random.normal(size=shape) + blur * noise.normal(size=shape)) * 1.5 / np.sqrt(shape[-1])
        if "norm" in name:
            values = np.ones(shape)
        elif name.endswith("ssm_a"):
            values = -0.05 * np.abs(values)
        elif name == "output.weight":
            values *= 4
            values[: -len(LETTERS)] = 0
        writer.add_tensor(name, values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def words(count, seed=0):
    return "".join(np.random.default_rng(seed).choice(LETTERS, count))


def ask(*texts, system=None, prediction=None, **sampling):
    """The texts are the user's and the assistant's in turn."""
    messages = [Message.of(Speaker.SYSTEM, system)] if system else []
    messages += [Message.of((Speaker.USER, Speaker.ASSISTANT)[i % 2], text) for i, text in enumerate(texts)]
    sampling = Sampling(**{"max_tokens": 24, "temperature": 0} | sampling)
    return ChatRequest(tuple(messages), sampling=sampling, prediction=prediction)


class Answer:
    def __init__(self, worker, request):
        self.events, self.error = [], None
        self.generation = worker.engine.submit(worker.prompts.prepare(request), self._receive)

    def _receive(self, step):
        if isinstance(step, AideError):
            self.error = step
        else:
            self.events += step

    @property
    def tokens(self):
        return self.generation.tokens[len(self.generation.job.prompt) :]

    @property
    def message(self):
        return assemble(self.events)

    @property
    def finish(self):
        return self.events[-1]

    @property
    def timings(self):
        return self.finish.timings


class Worker:
    """An engine that the test steps itself."""

    def __init__(self, model, **options):
        self.prompts, self.engine = load(Options(model, **{"context": 2048, "tuning": EXACT} | options))

    def start(self, request):
        return Answer(self, request)

    def finish(self, *answers):
        while not all(answer.generation.over for answer in answers):
            self.engine.step()
        assert [answer.error for answer in answers] == [None] * len(answers)
        return answers

    def answer(self, request):
        return self.finish(self.start(request))[0]

    def stop(self):
        self.engine.stop()
        self.engine.run()
