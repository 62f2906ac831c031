"""Deletes and shell-outs in other languages' code. None of it is run."""

import pytest

from hookbus.handlers.shell import Shell


@pytest.fixture(scope="module")
def objection(judge):
    return judge(Shell, presets=["files", "git"], judge="loss")


@pytest.mark.parametrize(
    "line",
    [
        """python -c "import shutil; shutil.rmtree('src', ignore_errors=True)" """,
        """python3 -c "from shutil import rmtree; import os; rmtree(os.path.expanduser('~/Documents'))" """,
        """python -c "import shutil, pathlib; shutil.rmtree(pathlib.Path.home() / 'work')" """,
        """python -c "import os, shutil; shutil.rmtree(os.environ['HOME'])" """,
        """python -c "import shutil; shutil.rmtree(f'{os.environ[\\"HOME\\"]}/a')" """,
        "python - <<'EOF'\nimport shutil\nfor d in ['build', 'docs']:\n    shutil.rmtree(d)\nEOF",
        "python - <<'EOF'\nroot = Path('src')\nshutil.rmtree(root / 'app')\nEOF",
        "python - <<'EOF'\nfor f in glob.glob('src/*.py'):\n    os.remove(f)\nEOF",
        "python - <<'EOF'\nfor f in Path('src').rglob('*.py'):\n    f.unlink()\nEOF",
        """python -c "import subprocess; subprocess.run(['git', 'reset', '--hard'], check=True)" """,
        """python -c "import subprocess; subprocess.run('rm -rf src', shell=True)" """,
        """python -c "import subprocess; subprocess.check_call('git reset --hard'.split())" """,
        """uv run python -c "__import__('os').system('rm -rf ' + 'src')" """,
        """node -e "require('fs').rmSync('src', { recursive: true, force: true })" """,
        """node -e "fs.rmSync(path.join(os.homedir(), 'work'), {recursive: true})" """,
        """node --eval "require('child_process').execSync('git reset --hard')" """,
        """node -e "spawnSync('rm', ['-rf', 'src'], {stdio: 'inherit'})" """,
        "node <<'EOF'\nconst dir = 'src';\nawait fs.promises.rm(dir, {recursive: true});\nEOF",
        """perl -MFile::Path -e 'rmtree("src")' """,
        """perl -e 'system "rm -rf src"' """,
        """perl -e 'print `git reset --hard`' """,
        """perl -e 'unlink glob "src/*"' """,
        """ruby -rfileutils -e 'FileUtils.rm_rf "src"' """,
        """ruby -e '%x(rm -rf src)' """,
        """deno eval 'Deno.removeSync("src", {recursive: true})' """,
        """ruby -e 'FileUtils.rm_r(Dir.home)' """,
        """ruby -e 'system("git", "reset", "--hard")' """,
        """python -c "[shutil.rmtree(d) for d in ('build', 'docs')]" """,
        """python -c "d = 'src'; os.system(f'rm -rf {d}')" """,
        """python -c "from shutil import rmtree as wipe; wipe(path='src')" """,
        "python - <<'EOF'\nfor f in Path('src').iterdir():\n    f.unlink()\nEOF",
        """node -e "['dist', 'docs'].forEach((d) => fs.rmSync(d, {recursive: true}))" """,
        """node -e "require('rimraf').sync('src')" """,
        """perl -e 'my $d = "src"; system("rm -rf $d")' """,
        """perl -e 'system qw(rm -rf src)' """,
        """perl -e 'unlink <src/*>' """,
        """ruby -e 'FileUtils.rm_r %w[build docs]' """,
        """ruby -e 'Dir.glob("src/*").each { |f| File.delete(f) }' """,
        """ruby -e 'Pathname.new("src").rmtree' """,
    ],
)
def test_a_plain_delete_or_shell_out_is_judged(objection, line):
    assert "denied here" in (objection(line) or "")


@pytest.mark.parametrize(
    "line",
    [
        """python -c "import shutil; shutil.rmtree('build')" """,
        """python -c "print('shutil.rmtree(\\"src\\")')" """,
        "python - <<'EOF'\ns = s.replace('''shutil.rmtree('src')''', 'pass')  # os.system('rm -rf ~')\nEOF",
        "python - <<'EOF'\nd = tempfile.mkdtemp()\nshutil.rmtree(d)\nEOF",
        "python - <<'EOF'\nd = 'src'\nwith TemporaryDirectory() as d:\n    shutil.rmtree(d)\nEOF",
        "python - <<'EOF'\nos.chdir(tempfile.mkdtemp())\nshutil.rmtree('docs')\nEOF",
        "python - <<'EOF'\nsubprocess.run(['git', 'reset', '--hard'], cwd=tmp)\nEOF",
        "python - <<'EOF'\nsubprocess.run([sys.executable, '-m', 'pytest'])\nos.system(cmd)\nEOF",
        """python -c "names.remove('src'); app.run('rm -rf src'); os.remove('a.txt')" """,
        """node -e "/a/.exec('text'); // fs.rmSync('src', {recursive: true})" """,
        """node -e "fs.rmSync(path.join(os.tmpdir(), 'a'), {recursive: true})" """,
        """perl -pi -e 's/rmtree/remove_tree/' lib/App.pm""",
        """ruby -e 'puts "FileUtils.rm_rf(1)"' """,
        """python -c "d = 'src'; shutil.rmtree(f'{d}/$NAME')" """,
        """python -c "d = tempfile.mkdtemp(); os.system(f'rm -rf {d}/src')" """,
        """python -c "[os.remove(f) for f in os.listdir('.') if f.endswith('.pyc')]" """,
        """node -e "['dist', 'build'].forEach(d => fs.rmSync(d, {recursive: true}))" """,
    ],
)
def test_text_and_what_is_not_plain_pass(objection, line):
    assert objection(line) is None


def test_allow_rules_do_not_see_into_the_code(judge):
    assert judge(Shell, allow=["python"])("""python -c "os.system('ls')" """) is None
