"""Each guard is tried on a file, a listener or a process that the test has made for it."""

import socket
import subprocess
import sys

import psutil
import pytest

from burnish.core.errors import UsageError
from burnish.core.problem import Problem
from burnish.workers.confinement import landlock
from burnish.workers.confinement.policy import problem_files
from burnish.workers.worker import WorkerFailure
from tests.processes import is_gone, wait_until
from tests.workers.servant import run

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs seccomp")
with_files = pytest.mark.skipif(landlock.version() < 3, reason="needs Landlock")
with_scopes = pytest.mark.skipif(
    landlock.version() < landlock.SCOPES_VERSION, reason="needs Landlock's scopes"
)

DAEMON = """
reader, writer = os.pipe()
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        os.write(writer, b"%d" % os.getpid())
        time.sleep(600)
    os._exit(0)
int(os.read(reader, 20))
"""


def refuses(worker, code):
    with pytest.raises(WorkerFailure, match=r"PermissionError.*a Program is confined"):
        run(worker, code)


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "600"], env={"KEY": "hush-hush"}) as process:
        yield process
        process.kill()


@with_files
@pytest.mark.parametrize(
    "code",
    [
        "open(path).read()",
        "os.listdir(os.path.dirname(path))",
        "open(path, 'a')",
        "open(path + '.new', 'w')",
        "os.truncate(path, 0)",
        "os.remove(path)",
        "os.rename(path, 'mine')",
        "os.symlink(path, 'link') or open('link').read()",
    ],
)
def test_the_users_files_are_out_of_reach(confined, tmp_path, code):
    (path := tmp_path / "file").write_text("kept")
    refuses(confined, f"path = {str(path)!r}\n{code}")
    assert [*tmp_path.iterdir()] == [path] and path.read_text() == "kept"


@with_files
def test_its_children_and_threads_are_confined_too(confined, tmp_path):
    (path := tmp_path / "file").write_text("kept")
    assert "denied" in run(confined, f"subprocess.getoutput('cat {path}')")
    pool = "__import__('concurrent.futures').futures.ThreadPoolExecutor()"
    refuses(confined, f"{pool}.submit(open, '{path}').result()")


@with_files
def test_of_another_workers_folder_it_gets_only_what_is_named(worker, crew):
    for name in ("weights", "mailbox", "answers"):
        (worker.folder / name).write_text(name)
    other = crew.spawn("servant:Servant")
    other.confine([str(worker.folder / "weights")], [str(worker.folder / "mailbox")])
    assert run(other, f"open('{worker.folder}/weights').read()") == "weights"
    assert run(other, f"open('{worker.folder}/mailbox', 'r+').write('M')") == 1
    refuses(other, f"open('{worker.folder}/weights', 'r+')")
    refuses(other, f"open('{worker.folder}/answers')")
    refuses(other, f"os.listdir('{worker.folder.parent}')")


@with_files
def test_a_project_on_the_path_gives_its_code_and_nothing_else(confined, project):
    run(confined, "import helper, package, mixed.inner, namespace.inner.module\nNone")
    assert run(confined, f"open('{project}/package/table.txt').read()") == "data"
    private = ".env keys.txt runs/one/journal.db runs/one/model.py namespace/notes.txt mixed/.env"
    for name in [*private.split(), "mixed/runs/one/journal.db"]:
        refuses(confined, f"open('{project / name}')")


@with_files
def test_an_editable_install_with_a_finder_can_be_read(worker, tmp_path):
    (record := tmp_path / "site-packages/mine-1.dist-info/direct_url.json").parent.mkdir(parents=True)
    record.write_text(f'{{"url": "file://{tmp_path}/mine", "dir_info": {{"editable": true}}}}')
    (module := tmp_path / "mine/src/mine/__init__.py").parent.mkdir(parents=True)
    module.write_text("VALUE = 3")
    (tmp_path / "mine/.env").touch()
    run(worker, f"sys.path.append('{tmp_path}/site-packages')")
    worker.confine()
    assert run(worker, f"open('{module}').read()") == "VALUE = 3"
    refuses(worker, f"open('{tmp_path}/mine/.env')")


@on_linux
@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
def test_there_is_no_network(worker, confined, kind):
    with socket.socket(socket.AF_INET, getattr(socket, kind)) as listener:
        listener.bind(("127.0.0.1", 0))
        if kind == "SOCK_STREAM":
            listener.listen()
        code = f"socket.socket(socket.AF_INET, socket.{kind}).connect({listener.getsockname()})"
        run(worker, code)
        refuses(confined, code)


@on_linux
@pytest.mark.parametrize("version", [None, 7, 0], ids=["this system", "Linux 6.18", "no Landlock"])
@pytest.mark.parametrize("prefix", ["", "\0"], ids=["path", "abstract"])
def test_others_unix_sockets_are_out_of_reach(worker, tmp_path, version, prefix):
    if version is not None:
        module = "sys.modules['burnish.workers.confinement.landlock']"
        run(worker, f"setattr({module}, 'version', lambda: {min(version, landlock.version())})")
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as box:
        listener.bind(stream := f"{prefix}{tmp_path}/s")
        listener.listen()
        box.bind(datagram := f"{prefix}{tmp_path}/d")
        attempts = [
            f"socket.socket(socket.AF_UNIX).connect({stream!r})",
            f"socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'.', {datagram!r})",
        ]
        for code in attempts:
            run(worker, code)
        worker.confine()
        for code in attempts:
            with pytest.raises(WorkerFailure, match=r"PermissionError|FileNotFoundError"):
                run(worker, code)
    # As CUDA does when it starts.
    run(worker, "s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)\ns.bind('') or s.listen()")


@with_scopes
def test_other_processes_are_out_of_reach(confined, bystander):
    refuses(confined, f"open('/proc/{bystander.pid}/environ').read()")
    refuses(confined, f"open('/proc/{bystander.pid}/mem')")
    refuses(confined, f"os.kill({bystander.pid}, 9)")
    assert bystander.poll() is None
    assert run(confined, "child = subprocess.Popen(['sleep', '600'])\nchild.kill() or child.wait()") == -9


@on_linux
def test_a_daemon_pauses_and_wakes_with_its_worker(confined):
    daemon = psutil.Process(run(confined, DAEMON))
    confined.pause()
    wait_until(lambda: daemon.status() == psutil.STATUS_STOPPED)
    confined.wake()
    wait_until(lambda: daemon.status() == psutil.STATUS_SLEEPING)


@on_linux
@pytest.mark.parametrize("which", ["worker", "confined"])
def test_a_daemon_does_not_outlive_its_worker(request, crew, which):
    worker, other = request.getfixturevalue(which), crew.spawn("servant:Servant")
    daemon, spared = (psutil.Process(run(each, DAEMON)) for each in (worker, other))
    crew.dismiss(worker)
    assert is_gone(daemon) and not is_gone(spared)


def test_temporary_files_stay_in_its_folder_and_caches_where_they_were(worker, confined):
    cache = "from torch._inductor.runtime.cache_dir_utils import cache_dir\ncache_dir()"
    assert run(confined, cache) == run(worker, cache)
    if sys.platform == "linux":
        assert run(confined, "import tempfile\ntempfile.mkdtemp()").startswith(str(confined.folder))
        assert run(confined, "subprocess.getoutput('mktemp')").startswith(str(confined.folder))


def test_a_pool_of_forks_works(confined):
    assert run(confined, "import multiprocessing as m\nm.get_context('fork').Pool(2).map(abs, [-1])") == [1]


@with_files
def test_variables_allow_more(worker, tmp_path, monkeypatch):
    for name in ("READ", "WRITE"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(name)
        monkeypatch.setenv(f"BURNISH_ALLOW_{name}", str(tmp_path / name))
    worker.confine()
    assert run(worker, f"open('{tmp_path}/READ/file').read()") == "READ"
    assert run(worker, f"open('{tmp_path}/WRITE/new', 'w').write('.')") == 1
    refuses(worker, f"open('{tmp_path}/READ/new', 'w')")


@pytest.mark.parametrize("parts", ["all", "files,network"])
def test_a_variable_turns_it_off(worker, tmp_path, monkeypatch, parts):
    monkeypatch.setenv("BURNISH_UNCONFINED", parts)
    worker.confine()
    run(worker, f"open('file', 'w').close() or os.rename('file', '{tmp_path}/file')")
    run(worker, "socket.socket().close()")
    assert (tmp_path / "file").exists()


@pytest.mark.parametrize("variable", ["BURNISH_UNCONFINED", "BURNISH_ALLOW_READ"])
def test_a_mistaken_variable_is_named(worker, monkeypatch, variable):
    monkeypatch.setenv(variable, "nonesuch")
    with pytest.raises(UsageError, match=f"{variable} has .?nonesuch"):
        worker.confine()


def test_a_problem_gets_the_files_that_it_names(project):
    source = f"""
        HOME = "{project}"
        TABLE = os.path.join(HOME, 'namespace', "notes.txt")
        load_dotenv(HOME + "/.env"), open("{project}/package/table.txt"), "/".join(parts)
    """
    files = {f"{project}/namespace/notes.txt", f"{project}/package/table.txt"}
    assert set(problem_files(Problem("test", source))) == files
    assert problem_files(Problem("test", source, kind="region")) == []
