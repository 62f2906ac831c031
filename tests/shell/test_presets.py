"""Each preset stops what destroys, and lets its everyday neighbours through."""

import pytest

from hookbus.handlers.shell import Shell
from hookbus.handlers.shell.presets import PRESETS, entries_of

STOPPED = {
    "git": """
        git reset --hard origin/main
        git checkout -- a.py
        git checkout .
        git checkout HEAD~2 a.py
        git checkout -f main
        git restore a.py
        git restore -SW a.py
        git switch --discard-changes main
        git worktree remove -f ../a
        git clean -xdf
        git push -f
        git push origin +main
        git push origin :old
        git push -d origin old
        git branch -D old
        git stash clear
        git reflog expire --all
        git gc --prune=now
        git filter-branch --all
        gh repo delete a/b
    """,
    "files": """
        rm -rf /
        rm -rf ~
        sudo rm -rf --no-preserve-root /*
        rm -rf src
        rm -rf build src
        rm -rf ~/.cache
        npx rimraf src
        rm -rf build/..
        rm -rf ~/build
        rm -rf "$DIR"
        ls | xargs rm -rf
        find . -type d -exec rm -rf {} +
        find . ! -name build -exec rm -rf {} +
        find . -name build -o -type d -exec rm -rf {} +
        rm -r .
        rm -r *
        rm -r ..
        rm -r .git
        rm -r "$PWD"
        rm -r $HOME/Documents
        rm -r "$DIR"/*
        cd / && rm -r etc
        find . -delete
        find . -delete -name '*.pyc'
        find / -name '*.log' -delete
        chmod -R 777 /
        chown -R dev ~
        dd if=image of=/dev/sda
        mkfs.ext4 /dev/sda1
        shred -u notes
    """,
    "databases": """
        psql -c 'DROP TABLE users'
        psql --command='select 1; truncate orders'
        mysql -e'drop database shop'
        sqlite3 shop.db 'DELETE FROM users;'
        psql -c "update users set note = 'where'"
        psql -c 'delete from users where 1=1'
        echo 'drop schema public cascade' | psql
        docker exec -i db psql <<< 'drop table a'
        mongosh --eval 'db.users.deleteMany({})'
        redis-cli -n 2 FLUSHALL
        dropdb shop
        npx prisma migrate reset
        pnpm prisma migrate reset
        yarn run prisma migrate reset
        psql -c 'alter table users drop column email'
        psql -c 'delete from users /* where id = 1 */'
        bundle exec rails db:drop
        python manage.py flush
    """,
    "containers": """
        docker system prune -af
        podman volume rm data
        docker compose -f dev.yml down --volumes
        docker-compose down -v
        docker rm -f $(docker ps -aq)
        kubectl delete ns prod
        kubectl delete -f app.yaml
        kubectl delete pods --all
        kubectl delete pod/a pvc/b
        kubectl drain node-1
        helm -n prod delete shop
    """,
    "cloud": """
        terraform destroy
        tofu apply -destroy
        terragrunt run-all destroy
        pulumi destroy --yes
        npx cdk destroy
        aws --profile prod ec2 terminate-instances --instance-ids i-1
        aws rds delete-db-instance
        aws s3 rm s3://a --recursive
        gsutil -m rm -r gs://a
        gcloud compute instances delete a
        az group delete -n a
    """,
}
PASSED = {
    "git": """
        git reset HEAD~1
        git checkout main
        git checkout -b fix origin/main
        git checkout --theirs -- a.py
        git restore --staged .
        git clean -fn
        git push origin a:b
        git push --force-with-lease
        git branch -d old
        git gc
    """,
    "files": """
        rm a.txt
        rm -r old
        rm -rf node_modules package-lock.json venv .cache .coverage
        npx rimraf dist
        rm -r /tmp/scratch
        rm -rf ./node_modules/ web/dist *.egg-info
        cd /home/dev/shop && rm -rf build
        find . -name '*.orig' -delete
        chmod -R u+w .
        dd if=/dev/zero of=blank count=1
        mkfs.ext4 --help
    """,
    "databases": """
        psql -c 'select * from drop_table'
        psql -c 'delete from users where id = 1'
        mysql -e 'select truncate(1.5, 0)'
        psql -c 'insert into a values (1) on conflict (id) do update set b = 1'
        mongosh --eval 'db.users.deleteMany({a: 1})'
        redis-cli info
        grep -r 'DROP TABLE' migrations
        python manage.py migrate
    """,
    "containers": """
        docker rm web
        docker compose down
        docker run --rm -v a:b image ls -f
        kubectl delete pod a b
        kubectl delete -f app.yaml --dry-run=client
        helm list
    """,
    "cloud": """
        terraform plan -destroy
        aws s3 rm s3://a/b
        aws s3 sync . s3://a --delete --dryrun
        aws ec2 describe-instances
        gcloud compute instances describe $NAME
        az group list
        az login --tenant $TENANT
    """,
}


def lines(block):
    return [line.strip() for line in block.strip().splitlines()]


@pytest.mark.parametrize("preset", STOPPED)
def test_a_preset_stops_what_destroys_and_says_why(judge, preset):
    objection = judge(Shell, presets=[preset])
    assert [line for line in lines(STOPPED[preset]) if "denied here: it" not in (objection(line) or "")] == []


@pytest.mark.parametrize("preset", PASSED)
def test_a_preset_lets_everyday_uses_through(judge, preset):
    objection = judge(Shell, presets=[preset])
    assert [line for line in lines(PASSED[preset]) if objection(line)] == []


@pytest.mark.parametrize("how", ["spelling", "loss"])
@pytest.mark.parametrize("cache", [".parcel-cache", ".turbo", ".pytest_cache"])
def test_a_tools_cache_may_be_deleted(judge, how, cache):
    assert judge(Shell, presets=["files"], judge=how)(f"rm -rf {cache}") is None


def test_a_users_own_rule_has_none_of_a_presets_exceptions(judge):
    assert judge(Shell, presets=["files"], deny=["rm -rf"])("rm -rf build") == "`rm -rf` is denied."


ENTRIES = [(name, entry) for name in PRESETS for entry in entries_of(name)]


@pytest.mark.parametrize(("preset", "entry"), ENTRIES, ids=[entry["stops"] for _, entry in ENTRIES])
def test_each_rule_stops_one_of_its_examples_and_passes_the_other(judge, preset, entry):
    for how in [entry["judge"]] if "judge" in entry else ["spelling", "loss"]:
        objection = judge(Shell, presets=[preset], judge=how)
        reason = objection(entry["stops"]) or ""
        assert entry["why"].replace("{}", "") in reason and reason.endswith(entry["next"])
        assert objection(entry["passes"]) is None


@pytest.mark.parametrize(
    ("exempt", "passed", "stopped"),
    [
        ("rm -rf out", "sudo rm -fr ./out/", "rm -rf out && rm -rf ~"),
        ("rm -rf out", "rm -rf out; ls", "rm -rf out ~"),
        ("rm -rf {out,gen}", "rm -rf out gen", "rm -rf out $(rm -rf src)"),
        ("rm -rf out/*", "rm -rf out/a", "rm -rf out/../src"),
        ("rm -rf out/*", "rm -rf out/*", 'rm -rf "out/$name"'),
        ("rimraf out", "npx rimraf out", "npx rimraf out src"),
        ("git push --force origin mine", "git push -f origin mine", "git push -f origin mine main"),
        ("git push --force origin", "git push -f origin any", "git push -f upstream any"),
        ("git branch -D", "git branch -D old", "git branch -D old && git reset --hard"),
        ("kubectl delete -n dev", "kubectl delete deploy web -n dev", "kubectl delete deploy web -n prod"),
    ],
)
def test_except_exempts_one_command_and_no_more(judge, exempt, passed, stopped):
    objection = judge(Shell, presets=["files", "git", "containers"], except_=[exempt])
    assert objection(passed) is None
    assert objection(stopped)
