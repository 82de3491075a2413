"""`promote` and `additions`. They need torch only if the workspace has additions to move."""

from typing import Any

from features.errors import ZslError
from zsl.storage.ledger import GIVEN, Ledger
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace


def promote(workspace: Workspace, run_id: str) -> Run:
    if not Ledger(workspace).catalogues() and not workspace.has_unrecorded_additions():
        return workspace.promote(run_id)
    from zsl.stages.add import promote_with_additions

    return promote_with_additions(workspace, run_id)


def list_additions(workspace: Workspace) -> list[dict[str, Any]]:
    if workspace.has_unrecorded_additions():
        from zsl.stages.steps.adoption import adopt_additions

        with workspace.training_turn():
            adopt_additions(workspace)
    ledger, published, listed = Ledger(workspace), workspace.published(), []
    in_use = ledger.held_by(published) if published else []
    for catalogue in ledger.catalogues():
        standing = ledger.standing(catalogue)
        for id in ledger.ids(catalogue):
            state = "undone" if id not in standing else "published" if id in in_use else "kept"
            about: dict[str, Any] = {"given": None, "classes": [], "n_rows": 0, "n_photos": 0, "n_decisions": 0}
            try:
                entry = ledger.entry(catalogue, id)
                n_photos = sum(photo.origin == GIVEN for photo in entry.photos)
                about = {"given": entry.given, "classes": entry.names, "n_rows": len(entry.rows)}
                about |= {"n_photos": n_photos, "n_decisions": len(entry.photos) - n_photos}
            except ZslError:
                state = "damaged" if id in standing else state
            listed.append({"id": id, "catalogue": catalogue, "state": state, **about})
    return sorted(listed, key=lambda each: each["id"])
