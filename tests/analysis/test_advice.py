"""The advice fits the cause, on real jobs whose causes are unlike a list that grows."""

import textwrap

import pytest

from snapview._load import diagnose_files
from support.machine import SNAPVIEW, needs_torch, on_cuda, run

pytestmark = needs_torch
PRELUDE = "import asyncio, queue, threading, torch; block = lambda: torch.zeros(2**18, device='cuda')"


@pytest.fixture
def only_finding(tmp_path):
    def only_finding(program, gib=8):
        """The program's first line is the file's second."""
        (tmp_path / "train.py").write_text(PRELUDE + textwrap.dedent(program))
        job = run(*on_cuda(gib), *SNAPVIEW, "capture", "train.py", cwd=tmp_path)
        findings = diagnose_files([str(tmp_path / "snap.pickle")]).diagnosis.findings
        assert len(findings) == 1, job.stderr
        return findings[0]

    return only_finding


def test_threads_that_pile_up_are_not_bounded_by_their_queues(only_finding):
    finding = only_finding("""
        def produce(ready, stuck):
            ready.put(block())
            staged = block()
            stuck.set()
            ready.put(staged)
        for _ in range(10):
            stuck = threading.Event()
            threading.Thread(target=produce, args=(queue.Queue(1), stuck), daemon=True).start()
            stuck.wait()
    """)
    assert "Calls of produce() pile up" in finding.advice
    assert finding.details == ()
    assert finding.bytes_per_iteration == 2 * 2**20


def test_tasks_that_pile_up_are_counted_in_the_loop_that_starts_them(only_finding):
    finding = only_finding("""
        async def serve():
            context = block()
            block()
            await asyncio.Event().wait()
        async def main(tasks):
            for _ in range(10):
                tasks.append(asyncio.create_task(serve()))
                await asyncio.sleep(0)
        asyncio.run(main([]))
    """)
    assert (finding.loop.line, "cancel()" in finding.advice) == (7, True)


def test_hooks_that_pile_up_are_stored_where_they_are_registered(only_finding):
    finding = only_finding("""
        layer = torch.nn.Linear(4, 4).cuda()
        for _ in range(10):
            mask = block()
            layer.register_forward_hook(lambda *_, mask=mask: None)
            layer(torch.ones(4, device="cuda"))
    """)
    assert [store.line for store in finding.stored_at] == [5]


def test_a_callback_that_only_c_code_has_is_named(only_finding):
    finding = only_finding("""
        import atexit
        class Run:
            def __init__(self):
                self.network = torch.nn.Sequential(torch.nn.Linear(512, 512, device="cuda"))
                atexit.register(self.close)
            def close(self):
                pass
        for _ in range(10):
            Run().network(block().view(512, 512))
    """)
    assert "close() → bound method's self.network" in finding.holder
    assert "registered as a callback" in finding.advice


def test_a_graph_in_a_gradient_is_named(only_finding):
    finding = only_finding("""
        for _ in range(10):
            points = block().requires_grad_()
            points.sin().sum().backward(create_graph=True)
    """)
    assert "torch.autograd.grad" in finding.advice


def test_the_cache_of_autocast_is_named(only_finding):
    finding = only_finding("""
        with torch.autocast("cuda"):
            for _ in range(10):
                points = block().view(512, 512).clone().requires_grad_()
                (points @ points).sum()
    """)
    assert "cache_enabled=False" in finding.advice


def test_a_step_up_in_a_generator_names_its_variable(only_finding):
    finding = only_finding("""
        def means():
            for _ in range(6):
                cube = torch.zeros(64, 2**18, device="cuda")
                yield cube[:1] * 2
        days = means()
        for mean in days:
            pass
    """)
    assert finding.kind == "step_up"
    assert "cube`" in finding.advice


@pytest.mark.parametrize(
    ("header", "cure"),
    [
        ("cube in cubes()", "End each pass with `del cube`"),
        ("_, cube in enumerate(cubes())", "`enumerate` keeps"),
    ],
)
def test_a_step_up_in_the_loops_own_variable(only_finding, header, cure):
    finding = only_finding(f"""
        def cubes():
            for _ in range(6):
                yield torch.zeros(64, 2**18, device="cuda")
        for {header}:
            cube[:1] * 2
    """)
    assert (finding.kind, finding.advice.startswith(cure)) == ("step_up", True)


def test_a_late_zero_grad_explains_an_oom_in_the_second_pass(only_finding):
    program = """
        model = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048, device="cuda") for _ in range(22)))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(5):
            loss = model(torch.ones(2048, 2048, device="cuda")).sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    """
    finding = only_finding(program, gib=1)
    assert (finding.explains_oom, "zero_grad() before it" in finding.advice) == (True, True)


def test_gradients_that_were_returned_explain_an_oom_in_the_second_pass(only_finding):
    program = """
        weights = [torch.zeros(2**22, device="cuda", requires_grad=True) for _ in range(24)]
        for _ in range(5):
            gradients = torch.autograd.grad(sum((each * each).sum() for each in weights), weights)
            block()
    """
    assert "`del gradients`" in only_finding(program, gib=1).advice


def test_a_variable_of_a_later_loop_is_not_the_holder(only_finding):
    finding = only_finding("""
        scores = {"errors": []}
        for _ in range(10):
            scores["errors"].append(block())
            block()
        for values in [*scores.values()] * 3:
            values[0].sum()
    """)
    assert "global scores" in finding.holder


@pytest.mark.parametrize("kept", ["bytes(3 * 2**20)", "torch.ones(3 * 2**18)"])
def test_a_host_leak_that_two_loops_see_is_one_finding_in_the_main_loop(only_finding, kept):
    """The large heap makes tracing dear, and that must not use up the time for looks."""
    finding = only_finding(f"""
        layer, torch.heap = torch.nn.Linear(4, 4).cuda(), [[] for _ in range(10**6)]
        class Framer:
            def __init__(self):
                self.received = []
            def feed(self):
                self.received.append({kept})
                for _ in range(2):
                    layer(torch.ones(4, device="cuda"))
        def listen(callback):
            for number in range(60):
                block()
                if number % 3 == 0:
                    callback()
        listen(Framer().feed)
    """)
    assert (finding.loop.line, finding.bytes_per_iteration) == (11, pytest.approx(2**20, rel=0.2))


def test_a_step_up_in_an_attribute_names_what_is_bound_anew(only_finding):
    finding = only_finding("""
        class Bench:
            def load(self):
                self.network = torch.nn.Sequential(torch.nn.Linear(4096, 4096, device="cuda"))
        bench = Bench()
        for _ in range(6):
            bench.load()
            block()
    """)
    assert finding.advice.startswith("Release `network`")
    assert [store.line for store in finding.stored_at] == [4]


def test_objects_that_each_keep_one_tensor_are_not_said_to_grow(only_finding):
    finding = only_finding("""
        class Scan:
            def __init__(self):
                self.voxels = None
        scans = [Scan() for _ in range(20)]
        for index in range(10):
            scans[index].voxels = block()
            block()
    """)
    assert finding.advice.startswith("More and more objects keep a `voxels`")
    assert [store.line for store in finding.stored_at] == [7]


def test_a_queue_with_no_consumer_is_named(only_finding):
    finding = only_finding("""
        previews = queue.Queue()
        for _ in range(10):
            previews.put(block())
            block()
    """)
    assert "maxsize" in finding.advice


def test_the_state_of_replaced_parameters_is_the_optimizers(only_finding):
    finding = only_finding("""
        optimizer = torch.optim.Adam([block().requires_grad_()])
        for _ in range(10):
            points = optimizer.param_groups[0]["params"][0] = block().requires_grad_()
            points.sum().backward()
            optimizer.step()
    """)
    assert finding.advice.startswith("The optimizer keeps every parameter")


def test_an_oom_in_a_foreach_step_names_the_option(only_finding):
    program = """
        weights = [torch.zeros(2**22, device="cuda", requires_grad=True) for _ in range(14)]
        sum(weight.sum() for weight in weights).backward()
        torch.optim.AdamW(weights).step()
    """
    assert "foreach=False" in only_finding(program, gib=1).advice


def test_a_step_up_is_not_blamed_on_a_variable_that_has_let_go(only_finding):
    """Its blocks are in a cycle, and the heap is too large to search for that."""
    finding = only_finding(
        """
        from snapview_capture.probes.holders import heap
        heap._MOST_TRAVERSED = heap._MOST_YOUNG = 1
        def trial():
            model = torch.nn.Linear(8192, 8192, device="cuda")
            model.callbacks = [model.zero_grad]
            with torch.no_grad():
                for _ in range(4):
                    model(torch.ones(8192, device="cuda"))
        for _ in range(4):
            trial()
        """,
        gib=0.45,
    )
    assert (finding.kind, finding.holder, "gc.collect()" in finding.advice) == ("step_up", None, True)


def test_a_step_up_in_a_librarys_global_is_not_lost_by_looks_that_stay_near(only_finding, tmp_path):
    (library := tmp_path / "site-packages").mkdir()
    (library / "viewer.py").write_text("def show(image):\n    global latest\n    latest = image\n")
    finding = only_finding("""
        import sys
        sys.path.append(sys.path[0] + "/site-packages")
        import viewer
        import snapview_capture.probes.looks as looks
        looks._SECONDS_PER_LAST_LOOK = 60  # for a slow machine
        for _ in range(6):
            viewer.show(torch.ones(2**26, device="cuda"))
    """)
    assert (finding.kind, finding.holder) == ("step_up", "viewer.py global latest")
    assert finding.advice.startswith("End each pass with `viewer.latest = None`. That holder is only likely")


def test_records_with_several_tensors_feed_one_list(only_finding):
    finding = only_finding("""
        class Record:
            def __init__(self):
                self.first, self.second, self.third = block(), block(), block()
        log = []
        for _ in range(12):
            log.append(Record())
    """)
    assert "global log" in finding.holder
    assert "also feeds" not in finding.holder
