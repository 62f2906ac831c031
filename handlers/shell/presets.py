"""Ready-made deny rules for the commands that destroy what is hard to get back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from hookbus.handlers.shell import hazards
from hookbus.handlers.shell.arguments import Arguments
from hookbus.handlers.shell.reading import Command
from hookbus.handlers.shell.rules import Condition, Rule, rules_for

PresetName = Literal["git", "files", "databases", "containers", "cloud"]


class Hazard(NamedTuple):
    rule: str
    why: str
    only_if: Condition | None = None

    def applies(self, command: Command, arguments: Arguments) -> object:
        return not hazards.is_rehearsal(arguments) and (not self.only_if or self.only_if(command, arguments))


_DISCARDS = "it discards uncommitted work; `git stash` keeps it"
_REWRITES = "it can overwrite other people's commits; `--force-with-lease` checks first"
_UNRECOVERABLE = "it removes what git keeps for recovery"
_DROPS = "it deletes a database's data"
_TEARS_DOWN = "it deletes live infrastructure"
_DOCKER = "{docker,nerdctl,podman}"
_KUBECTL = "{kubectl,oc}"
_TERRAFORM = "{terraform,terragrunt,tofu}"

PRESETS: dict[PresetName, list[Hazard]] = {
    "git": [
        Hazard("git reset --hard", _DISCARDS),
        Hazard("git checkout", _DISCARDS, hazards.checks_out_over_changes),
        Hazard("git restore", _DISCARDS, hazards.restores_working_files),
        Hazard("git {switch,worktree remove} --force", _DISCARDS),
        Hazard("git clean --force", "it deletes untracked files; `git clean -n` lists them"),
        Hazard("git push {--force,--mirror}", _REWRITES),
        Hazard("git push", _REWRITES, hazards.has_operand_starting("+")),
        Hazard("git push {--delete,--prune}", "it deletes a remote branch"),
        Hazard("git push", "it deletes a remote branch", hazards.has_operand_starting(":")),
        Hazard("git branch -D", "it deletes a branch that may be unmerged; `git branch -d` checks first"),
        Hazard("git stash {drop,clear}", "it deletes stashed work"),
        Hazard(
            "git {reflog expire,reflog delete,gc --prune=now,gc --prune=all,update-ref -d}", _UNRECOVERABLE
        ),
        Hazard("git {filter-branch,filter-repo}", "it rewrites the whole history"),
        Hazard("gh repo delete", "it deletes a repository"),
    ],
    "files": [
        Hazard("rm -r", "it deletes a whole project, home or system folder", hazards.reaches_widely),
        Hazard(
            "rm -rf",
            "it deletes a tree that is not a known build product",
            hazards.removes_more_than_products,
        ),
        Hazard(
            "find -delete", "it deletes with no filter, or across a home or the system", hazards.finds_widely
        ),
        Hazard(
            "{chgrp,chmod,chown} -R", "it changes a whole home or system folder", hazards.leaves_the_project
        ),
        Hazard("dd", "it overwrites a device", hazards.writes_to_a_device),
        Hazard("{blkdiscard,mke2fs,mkfs,mkfs.*,mkswap,wipefs,diskutil erase*}", "it erases a disk"),
        Hazard("shred", "it destroys files beyond recovery"),
    ],
    "databases": [
        Hazard(
            "{clickhouse,clickhouse-client,cockroach,cqlsh,duckdb,mariadb,mysql,psql,sqlcmd,sqlite3}",
            "its SQL drops or truncates, or deletes or updates with no WHERE",
            hazards.has_destructive_sql,
        ),
        Hazard("{mongo,mongosh}", _DROPS, hazards.has_destructive_mongo),
        Hazard("{redis-cli,valkey-cli}", _DROPS, hazards.flushes_keys),
        Hazard("{dropdb,mysqladmin drop,pg_restore --clean,mongorestore --drop}", _DROPS),
        Hazard("prisma {migrate reset,db push --force-reset,db push --accept-data-loss}", _DROPS),
        Hazard("{rails,rake} db:{drop*,reset,purge*,truncate_all,migrate:reset}", _DROPS),
        Hazard("{manage.py,django-admin,django} {flush,reset_db}", _DROPS),
        Hazard("artisan {db:wipe,migrate:fresh,migrate:reset,migrate:refresh}", _DROPS),
        Hazard("{alembic downgrade base,flyway clean,supabase db reset}", _DROPS),
    ],
    "containers": [
        Hazard(f"{_DOCKER} {{system,container,volume}} prune", "it deletes containers or volumes in bulk"),
        Hazard(f"{_DOCKER} image prune --all", "it deletes images in bulk"),
        Hazard(f"{_DOCKER} {{volume rm,compose down -v,system reset}}", "it deletes volumes and their data"),
        Hazard("docker-compose down {-v,--volumes}", "it deletes volumes and their data"),
        Hazard(f"{_DOCKER} {{rm,rmi}} --force", "it removes what is in use; stop it first"),
        Hazard(f"{_KUBECTL} delete", "it deletes more than single pods or jobs", hazards.deletes_beyond_pods),
        Hazard(f"{_KUBECTL} drain", "it evicts everything from a node"),
        Hazard("helm uninstall", "it deletes a release"),
    ],
    "cloud": [
        Hazard(f"{_TERRAFORM} {{destroy,apply -destroy}}", _TEARS_DOWN),
        Hazard("terragrunt {run,run-all} destroy", _TEARS_DOWN),
        Hazard(
            f"{_TERRAFORM} {{state rm,workspace delete,force-unlock}}", "it can orphan live infrastructure"
        ),
        Hazard("pulumi {destroy,down,stack rm}", _TEARS_DOWN),
        Hazard("{cdk destroy,cdktf destroy,sam delete,serverless remove,eksctl delete}", _TEARS_DOWN),
        Hazard("aws * {delete-*,terminate-*,purge-*,schedule-key-deletion}", _TEARS_DOWN),
        Hazard("aws s3 {rb,rm --recursive,sync --delete}", "it deletes stored objects in bulk"),
        Hazard(
            "{gsutil rb,gsutil rm -r,gcloud storage rm -r,gcloud storage rm --recursive}",
            "it deletes stored objects in bulk",
        ),
        Hazard("{az,doctl,gcloud} * {delete,delete-batch,purge}", _TEARS_DOWN),
        Hazard("{fly,flyctl} {destroy,apps destroy,volumes destroy}", _TEARS_DOWN),
        Hazard("heroku {apps:destroy,pg:reset}", _TEARS_DOWN),
    ],
}


def preset_rules(name: PresetName) -> Iterator[Rule]:
    for hazard in PRESETS[name]:
        yield from rules_for(hazard.rule, hazard.why, hazard.applies)
