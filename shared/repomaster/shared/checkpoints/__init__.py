"""What a turn changed in its folders, and taking that back.

The `recorder` takes a `snapshot` before and after each action, and files the difference in the turn's
`records`; `attribution` marks what may be someone else's. Undo and redo make a `plan`, which spares the
`last_forms` of files, and `restore` carries it out.

Contents are blobs in a git directory of our own (`objects`). Trees and commits would lose modes and empty
folders, and could not drop one file's text, so the lists of files are JSON.
"""
