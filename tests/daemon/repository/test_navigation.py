"""The map, symbols and references."""

from repomaster.daemon.repository import render_map

APP = {
    "app/store.py": """\
        class Store:
            def drop_all(self):
                pass

            # Writes through.
            def save_row(self, row):
                def encode():
                    pass
        """,
    "app/mail.py": "class Mailer:\n    def save_row(self):\n        pass\n\ndef send_invoice(to):\n    pass\n",
    "app/orders.py": "from app.store import Store\n\ndef place():\n    Store().save_row(1)  # Store it\n",
    "app/users.py": "from .store import Store\n\ndef join():\n    Store().save_row('Store', StoreFront)\n",
    "tests/test_store.py": "from app.store import Store\n\ndef test_save():\n    assert Store()\n",
    "README.md": "Rows go in a Store.\n",
}


def test_the_map_puts_what_is_relied_on_first_and_tests_after_source(project):
    project.write(APP)
    paths = [outline.path for outline in project.map()]
    assert paths[0] == "app/store.py"
    assert set(paths[4:]) == {"tests/test_store.py", "README.md"}


def test_among_files_of_one_size_the_graph_decides(project):
    project.write({f"{name}.go": f"package app\nfunc Do{name}() {{ Dom() }}\n" for name in "akmz"})
    assert project.map()[0].path == "m.go"


def test_a_tight_map_keeps_the_method_that_is_used_with_its_class(project):
    project.write(APP)
    expected = "app/store.py\n  1: class Store\n    6: def save_row(self, row)"
    assert render_map(project.map(len(expected), limit=1)) == expected


def test_the_map_fits_every_budget(project):
    project.write(APP)
    repository = project.open()
    whole = render_map(project.map(10_000))
    assert "encode" not in whole
    for budget in range(1, len(whole)):
        assert len(render_map(project.run(repository.map(budget)))) <= budget
    assert render_map(project.map(len(whole))) == whole


def test_a_focus_moves_its_files_up_and_brings_what_they_rely_on(project):
    project.write(APP)
    assert project.map(focus="sending invoices")[0].path == "app/mail.py"
    assert [outline.path for outline in project.map(focus="orders")] == ["app/orders.py", "app/store.py"]
    assert project.map(focus="zebra") == project.map()


def test_an_empty_folder_has_an_empty_map(project):
    assert project.map() == []


def test_an_outline_lists_every_definition_by_any_spelling_of_the_path(project):
    project.write(APP)
    outline = project.outline("app/store.py")
    assert [each.name for each in outline.definitions] == ["Store", "drop_all", "save_row", "encode"]
    assert (
        project.outline("./app/../app/store.py")
        == project.outline(str(project.root / "app/store.py"))
        == outline
    )
    assert project.outline("README.md").definitions == ()


def test_a_symbol_is_narrowed_by_its_class_module_or_file(project):
    project.write(APP)
    assert {path for path, _ in project.symbol("save_row")} == {"app/store.py", "app/mail.py"}
    ((path, passage),) = project.symbol("Store.save_row")
    assert (path, passage.start, passage.end) == ("app/store.py", 5, 8)
    assert passage.text.startswith("    # Writes through.\n    def save_row")
    for name in ("Store::save_row()", "app.store.Store.save_row", "store.save_row"):
        assert project.symbol(name) == [(path, passage)]
    assert project.symbol("save_row", "app/store.py") == [(path, passage)]
    assert project.symbol("Mailer.drop_all") == []


def test_a_definition_comes_before_its_declaration(project):
    project.write({"a.h": "int total(void);\n", "b.c": "int total(void) { return 1; }\n"})
    assert [path for path, _ in project.symbol("total")] == ["b.c", "a.h"]


def test_references_are_whole_names_outside_comments_and_strings(project):
    project.write(APP | {"app/notes.py": "# Store\nx = 'Store'\ny = StoreFront\nz = f'{Store}'\n"})
    assert [(path, line) for path, line, _ in project.references("Store")] == [
        ("app/notes.py", 4),
        *(
            ("app/orders.py", 1),
            ("app/orders.py", 4),
            ("app/store.py", 1),
            ("app/users.py", 1),
            ("app/users.py", 4),
        ),
        *(("tests/test_store.py", 1), ("tests/test_store.py", 4), ("README.md", 1)),
    ]
    assert project.references("Store.save_row", limit=1) == [
        ("app/orders.py", 4, "Store().save_row(1)  # Store it")
    ]
    assert project.references("S[a-z]+") == []
