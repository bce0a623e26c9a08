"""PyTorch's modules and functions in the user's own loop, against PyTorch itself."""

import copy
import subprocess
import sys

import pytest
from command import EXAMPLES

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
pytestmark = pytest.mark.peers


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_close(got, wanted):
    torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-5)


def assign(x, y):
    x = x.clone()
    x[1:, ::2] = y[1:, :3]
    x[0] += y[2]
    x[y > 1] = 7
    x[torch.tensor([3, -4]), torch.tensor([1, 5])] = y[0, :2]
    return x


def ids(x, count):
    return (x.detach().abs() * 100).long() % count


def first_row_zeroed(x):
    return x - torch.eye(4, 1) * x.detach()


FUNCTIONS = {
    "corners": lambda x, y: [
        f(x.round().detach() + (y - y.detach()))
        for f in (F.relu, F.relu6, torch.abs, F.leaky_relu, lambda z: z.clamp(0, 1))
    ],
    "activations": lambda x, y: [
        f(9 * x)
        for f in (F.gelu, F.silu, F.elu, F.softplus, F.logsigmoid, F.mish, F.hardswish, F.glu)
    ],
    "arithmetic": lambda x, y: [
        x % y,
        x.detach() // y.detach(),
        torch.fmod(x, 0.3),
        2**x,
        x**3,
        1 / y,
        x.lerp(y, 0.3),
        torch.add(x, y, alpha=2),
        x.maximum(y),
        x.sign(),
        1 - x,
    ],
    "integers": lambda x, y: [
        (ids(x, 9) - 4) // 2,
        (ids(x, 9) - 4) % 3,
        ~(x > 0) | (y < 0),
        ids(x, 9) / 2,
        ids(y, 9) > 2.5,
        (x > 0).sum(1),
        x.int(),
        ids(x, 5) << 2,
        (ids(x, 9) - 4) << (ids(y, 5) * 30 - 30),
        (ids(x, 9) - 4) >> (ids(y, 5) * 30 - 30),
        torch.add(x > 0, y > 0, alpha=False),
    ],
    "reductions": lambda x, y: [
        x.sum(),
        x.mean(0),
        x.var(1),
        x.std(),
        x.amax(1),
        *x.max(1),
        x.argmin(),
        x.logsumexp(1),
        x.norm(dim=0),
        (x > 1).any(1),
        (x > -1).all(),
        (x > 1).any(dim=()),
        x.cumsum(1),
    ],
    "norms of zeros": lambda x, y: [
        F.normalize(first_row_zeroed(x), eps=0.1),
        first_row_zeroed(x).std(1),
        *torch.std_mean(first_row_zeroed(x), 1, keepdim=True),
        *(first_row_zeroed(y).norm(order, 1) for order in (0, 0.5, 1, 2, 3, torch.inf, -torch.inf)),
        y.norm(-2),
    ],
    "scalars": lambda x, y: [
        x.sum().softmax(0),
        x.sum().log_softmax(-1),
        x.sum().flip(0),
        x.sum().cumsum(0),
        x.sum().sum(0),
        *x.sum().topk(1),
        *x.sum().sort(),
        *x.sum().max(0),
        x.sum().gather(0, ids(y.sum(), 1)),
        x.sum().index_select(0, ids(y[0, :1], 1)),
    ],
    "operands without elements": lambda x, y: [
        x[:0].sum(0) + y[0],
        (x[:0] > 0).any(),
        (x[:0] > 0).all(),
        x[:, :0] @ y[:0] + x,
        F.linear(x[:, :0], y[:, :0], y[:, 0]),
        F.pad(x[:, :0], (1, 2), value=3.0),
        x.index_add(0, ids(y[:0, 0], 4), y[:0]),
        torch.histc(x[:0].detach(), 4, -1, 1),
    ],
    "orders": lambda x, y: [
        *x.topk(2),
        *x.sort(0, descending=True),
        x.argsort(),
        torch.histc(x.detach(), 4, -1, 1),
    ],
    "norms": lambda x, y: [
        F.layer_norm(x, [6], y[0], y[1]),
        F.rms_norm(x, [6], y[0]),
        F.normalize(x),
        x.softmax(0),
        x.log_softmax(1),
        F.group_norm(x[None], 2),
    ],
    "movement": lambda x, y: [
        x.T.flatten(),
        x[1::2, -5:-1:3],
        x.repeat(2, 1, 2),
        x.flip(0),
        x.roll(2, 1),
        *x.chunk(2, 1),
        torch.stack([x, y], 1),
        F.pad(x, (1, -2, 0, 3), value=2.0),
        x.tril(),
        x.repeat_interleave(2, 0),
        x[:0],
    ],
    "lookups": lambda x, y: [
        x[ids(y, 4)],
        x[:, ids(y[0], 6) - 3],
        x[ids(y, 4), ids(x, 6)],
        x.gather(1, ids(y, 6)[:3, :2]),
        x.index_select(1, ids(y[0], 6)),
        F.embedding(ids(y, 4), x, padding_idx=1),
        F.one_hot(ids(y, 4), 4),
    ],
    "writes": lambda x, y: [
        assign(x, y),
        x.scatter(1, y.argsort()[:, :2], y[:, :2]),
        x.scatter_add(0, ids(y, 4), y),
        x.scatter(1, ids(y, 6), 2.0),
        x.index_add(0, ids(y[:, 0], 4), y),
        x.masked_fill(y > 0, -1),
    ],
    "products": lambda x, y: [
        x @ y.T,
        x @ y[0],
        x[0] @ y[0],
        x.view(2, 1, 2, 6) @ y.view(2, 6, 2),
        torch.einsum("ab,cb,cd", x, y, x),
        torch.einsum("...b,b->...", x, y[0]),
        torch.outer(x[0], y[0]),
        torch.addmm(x[0, :4], x, y.T, beta=2),
    ],
    "convolutions": lambda x, y: [
        F.conv1d(x[None], y[:, None, :3], y[:, 0], padding=2, groups=4),
        F.conv2d(x[None, None], y[:, :4].reshape(4, 1, 2, 2), stride=2, dilation=(1, 2), padding=1),
    ],
    "losses": lambda x, y: [
        F.cross_entropy(x, ids(y[:, 0], 6), ignore_index=2),
        F.cross_entropy(x, ids(y[:, 0], 6), label_smoothing=0.1),
        F.mse_loss(x, y),
        F.binary_cross_entropy_with_logits(x, y.sigmoid()),
    ],
    "attention": lambda x, y: [
        F.scaled_dot_product_attention(x, y, x, attn_mask=x[:, :4] > 0.7),
        F.scaled_dot_product_attention(
            x.view(1, 4, 3, 2),
            y.view(1, 2, 6, 2),
            x.view(1, 2, 6, 2),
            is_causal=True,
            enable_gqa=True,
        ),
    ],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_ops_and_their_gradients(mw, name):
    x, y = (torch.randn(4, 6, requires_grad=True) for _ in range(2))
    ours = mw.jit(FUNCTIONS[name], grad=True)
    assert_close(ours(x, y), FUNCTIONS[name](x, y))
    report = ours.check(x, y)
    assert report, str(report)


@pytest.mark.filterwarnings("ignore:var")
def test_infinite_results_are_pytorchs(mw):
    def function(x):
        return [x // torch.inf, x // 0.0, x.var(0, correction=5), x[:, :0].mean(1)]

    x = torch.randn(4, 6)
    torch.testing.assert_close(mw.jit(function)(x), function(x), equal_nan=True)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(context, x, gain, y):
        context.gain = gain
        context.save_for_backward(y)
        return x.round() + y

    @staticmethod
    def backward(context, gradient):
        return -context.gain * gradient, None, gradient * context.saved_tensors[0]


reverse = Reversed.apply


class Awkward(nn.Module):
    """Tied, frozen and unused weights, a buffer that changes, and gradients that stop or turn."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(11, 8), nn.Linear(8, 11)
        self.frozen, self.norm = nn.Linear(8, 8).requires_grad_(False), nn.BatchNorm1d(8)
        self.head.weight, self.unused = self.embed.weight, nn.Parameter(torch.ones(3))

    def forward(self, tokens):
        x = self.norm(self.frozen(self.embed(tokens)))
        with torch.no_grad():
            gate = x.sigmoid()
        x = reverse(x * gate, 0.5, x.tanh()) + x.detach().square()
        return F.cross_entropy(self.head(x), tokens), x


@pytest.mark.parametrize("route", ["jit", "torch.compile"])
def test_a_module_trains_as_in_pytorch(mw, route):
    theirs = Awkward()
    ours, options = copy.deepcopy(theirs), {"mesh": "dp=2"}
    compiled = (
        mw.jit(ours, grad=True, axes="arg0=batch", **options)
        if route == "jit"
        else torch.compile(ours, backend="meshwright", options=options)
    )
    batches = [torch.randint(11, (size,)) for size in (6, 6, 6, 10)]
    for module, run in (ours, compiled), (theirs, theirs):
        optimizer = torch.optim.SGD(module.parameters(), 0.1, momentum=0.5, weight_decay=0.1)
        for step, tokens in enumerate(batches):
            loss, hidden = run(tokens)
            (loss / 2 if step % 2 else loss + hidden.mean()).backward()
            optimizer.step()
            optimizer.zero_grad()
    assert_close(ours.state_dict(), theirs.state_dict())
    assert_close(compiled(batches[0]), theirs(batches[0]))
    ours.eval()
    assert_close(compiled(batches[0]), theirs.eval()(batches[0]))


def test_no_call_uses_stale_weights(mw):
    module, x = nn.Linear(4, 4), torch.randn(2, 4)
    plain, closure = mw.jit(module), mw.jit(lambda x: module(x), grad=True)
    resident = mw.jit(module, resident=True)
    changes = [
        (lambda: None, [plain, closure, resident]),
        (lambda: nn.init.normal_(module.weight), [plain, closure, resident]),
        (lambda: module.bias.data.add_(1), [plain, closure]),
        (lambda: setattr(module, "bias", nn.Parameter(torch.ones(4))), [plain, resident]),
    ]
    for change, functions in changes:
        change()
        for function in functions:
            assert_close(function(x), module(x))
    assert not plain(x).requires_grad
    closure(x).sum().backward()
    assert_close(module.weight.grad, x.sum(0).expand(4, 4))


def test_dropout_is_fresh_seeded_and_the_same_in_both_passes(mw):
    x = torch.ones(64, 64, requires_grad=True)
    ours = mw.jit(nn.Dropout(0.25), mesh="dp=2", axes="arg0=batch,_", grad=True)
    ours(x)
    torch.manual_seed(1)
    first, second = ours(x), ours(x)
    torch.manual_seed(1)
    assert torch.equal(ours(x), first) and not torch.equal(first, second)
    assert (first == 0).float().mean() == pytest.approx(0.25, abs=0.03)
    first.sum().backward()
    assert_close(x.grad, first)

    def attend(q):
        return F.scaled_dot_product_attention(
            q, q, torch.ones_like(q), is_causal=True, dropout_p=0.5
        )

    out = mw.jit(attend, mesh="sp=2", attention="ring")(torch.zeros(1, 2, 256, 4))
    assert out.mean() == pytest.approx(1, abs=0.03) and out.std() > 0.05


def test_unsupported_ops_are_listed_at_once(mw):
    def exotic(x):
        return torch.linalg.eigvalsh(x) + torch.lgamma(x[0]) + torch.lgamma(x[1])

    line = exotic.__code__.co_firstlineno + 1
    with pytest.raises(
        mw.InputError, match=rf"(?s)eigh.*once.*lgamma: 2 times, first at .*:{line}"
    ):
        mw.jit(exotic, grad=True)(torch.eye(3))
    with pytest.raises(mw.InputError, match="holds 11"):
        mw.jit(nn.Embedding(11, 2))(torch.tensor([11]))


def test_a_forward_pass_may_still_go_through_onnx(mw):
    class Padded(nn.Linear):
        def forward(self, x):
            return super().forward(x).prod(1)

    module, x = Padded(4, 3), torch.randn(2, 4)
    ours = mw.jit(module)
    for _ in range(2):
        assert_close(ours(x), module(x))
        module.weight.data.add_(1)


def test_the_commands_take_a_module(mw, tmp_path):
    class Regression(nn.Linear):
        def forward(self, x, y):
            return F.mse_loss(super().forward(x), y)

    theirs, rows = Regression(4, 2), {"x": torch.randn(8, 4), "y": torch.randn(8, 2)}
    ours = copy.deepcopy(theirs)
    assert mw.explain(ours, rows)["parameters"] == 10
    assert_close(mw.compile(ours, rows)(**rows)["result0"], theirs(**rows))
    settings = {"steps": 3, "batch": 8, "lr": 0.1, "weight_decay": 0, "clip": 1e9}
    steps = mw.train(ours, rows, mesh="dp=2", output=tmp_path / "trained", **settings)
    optimizer = torch.optim.AdamW(theirs.parameters(), 0.1, weight_decay=0)
    for step in steps:
        optimizer.zero_grad()
        (loss := theirs(**rows)).backward()
        optimizer.step()
        assert step["loss"] == pytest.approx(loss.item(), rel=1e-4)
    assert_close(ours.state_dict(), theirs.state_dict())


def test_the_example_runs(mw):
    subprocess.run([sys.executable, EXAMPLES / "train_torch.py"], check=True)
