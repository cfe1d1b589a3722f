import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repomaster.daemon.repository.parsing.chunks import cut
from repomaster.daemon.repository.parsing.syntax import parse
from repomaster.daemon.repository.search.modules import Modules
from repomaster.shared.tree.text import split_lines

# By path: the source, its definitions as "start-end kind name: signature", its imports, and names that it uses.
SAMPLES = {
    "cart.py": (
        """\
        from shop.tax import levy
        LIMIT = 3
        class Cart(Base):
            @property
            async def total(
                self,  # no arguments yet
            ) -> int:  # in cents
                return rounded(1)
        """,
        """\
        2-2 variable LIMIT: LIMIT = 3
        3-8 class Cart: class Cart(Base)
        4-8 method Cart.total: async def total(self) -> int
        """,
        ["shop.tax"],
        {"levy", "Base", "rounded"},
    ),
    "cart.js": (
        """\
        import { levy } from "./tax.js";
        const fs = require("fs");
        export class Cart extends Base {
          total(items) { return rounded(items); }
        }
        export const empty = (owner) => {
          return new Cart();
        };
        Cart.prototype.clear = function () {};
        """,
        """\
        3-5 class Cart: class Cart extends Base
        4-4 method Cart.total: total(items)
        6-8 function empty: empty = (owner) =>
        9-9 method Cart.clear: Cart.prototype.clear = function ()
        """,
        ["./tax.js", "fs"],
        {"levy", "Base", "rounded"},
    ),
    "cart.ts": (
        """\
        import type { Levy } from "../tax";
        export interface Priced { price(): number }
        type Id = string;
        enum State { Open }
        export abstract class Cart<T> implements Priced {
          price(): number { return rounded(1); }
        }
        """,
        """\
        2-2 interface Priced: interface Priced
        2-2 declaration Priced.price: price(): number
        3-3 type Id: type Id = string
        4-4 enum State: enum State
        5-7 class Cart: abstract class Cart<T> implements Priced
        6-6 method Cart.price: price(): number
        """,
        ["../tax"],
        {"Levy", "rounded"},
    ),
    "cart.tsx": (
        "export function Cart(props: Props) { return <Row>{rounded(1)}</Row>; }",
        "1-1 function Cart: function Cart(props: Props)",
        [],
        {"Props", "rounded", "Row"},
    ),
    "cart.go": (
        """\
        package shop
        import "example.org/shop/tax"
        const Limit = 3
        type Cart[T any] struct {
            items []T
        }
        func (c *Cart[T]) Total() int { return tax.Levy(1) }
        func New() *Base { return nil }
        """,
        """\
        3-3 variable Limit: Limit = 3
        4-6 type Cart: type Cart[T any] struct
        7-7 method Cart.Total: func (c *Cart[T]) Total() int
        8-8 function New: func New() *Base
        """,
        ["example.org/shop/tax"],
        {"Levy", "Base"},
    ),
    "cart.rs": (
        """\
        use crate::tax::{levy, Rate};
        pub struct Cart<T> { items: Vec<T> }
        trait Priced { fn total(&self) -> u32; }
        impl<T> Priced for Cart<T> {
            fn total(&self) -> u32 { rounded(1) }
        }
        mod inner { pub fn helper() {} }
        """,
        """\
        2-2 struct Cart: pub struct Cart<T>
        3-3 interface Priced: trait Priced
        3-3 declaration Priced.total: fn total(&self) -> u32
        4-6 impl Cart: impl<T> Priced for Cart<T>
        5-5 method Cart.total: fn total(&self) -> u32
        7-7 module inner: mod inner
        7-7 function inner.helper: pub fn helper()
        """,
        ["crate::tax"],
        {"levy", "Rate", "rounded"},
    ),
    "Cart.java": (
        """\
        import shop.tax.Levy;
        public class Cart extends Base {
            Cart() {}
            @Override
            public int total(int count) { return rounded(count); }
            enum State { OPEN }
        }
        """,
        """\
        2-7 class Cart: public class Cart extends Base
        3-3 constructor Cart.Cart: Cart()
        4-5 method Cart.total: @Override public int total(int count)
        6-6 enum Cart.State: enum State
        """,
        ["shop.tax.Levy"],
        {"Base", "rounded"},
    ),
    "cart.c": (
        """\
        #include "tax.h"
        #define TWICE(x) ((x) * 2)
        struct cart { int count; };
        typedef int (*pricer)(int);
        int total(void);
        static char **names(Base *base)
        {
            return rounded(1);
        }
        """,
        """\
        2-2 macro TWICE: #define TWICE(x) ((x) * 2)
        3-3 struct cart: struct cart
        4-4 type pricer: typedef int (*pricer)(int)
        5-5 declaration total: int total(void)
        6-9 function names: static char **names(Base *base)
        """,
        ["tax.h"],
        {"Base", "rounded"},
    ),
    "cart.cpp": (
        """\
        #include <shop/tax.h>
        namespace shop {
        class Cart : public Base {
          int total() const;
          ~Cart() {}
        };
        template <class T>
        const T& Box<T>::first() { Lock guard(mutex); return rounded(1); }
        }
        """,
        """\
        2-9 module shop: namespace shop
        3-6 class shop.Cart: class Cart : public Base
        4-4 declaration shop.Cart.total: int total() const
        5-5 method shop.Cart.~Cart: ~Cart()
        7-8 method shop.Box.first: const T& Box<T>::first()
        """,
        ["shop/tax.h"],
        {"Base", "rounded"},
    ),
}


@pytest.mark.parametrize("path", SAMPLES)
def test_definitions_imports_and_uses_are_read(path):
    source, definitions, imports, uses = SAMPLES[path]
    syntax = parse(path, textwrap.dedent(source))
    described = [f"{d.start}-{d.end} {d.kind} {d.qualified}: {d.signature}" for d in syntax.definitions]
    assert described == textwrap.dedent(definitions).splitlines()
    assert list(syntax.imports) == imports
    assert uses <= syntax.uses.keys()


def test_code_with_a_syntax_error_keeps_its_other_definitions():
    syntax = parse("a.py", "def before():\n    pass\n\nx = = )\n\ndef after():\n    pass\n")
    assert {"before", "after"} <= {definition.name for definition in syntax.definitions}


def test_characters_that_straddle_the_parsers_slices_are_read_whole():
    names = [f"名前{'é' * (number % 7)}{number}" for number in range(3000)]
    syntax = parse("a.py", "".join(f"def {name}(): pass\n" for name in names))
    assert [definition.name for definition in syntax.definitions] == names


def test_a_file_that_takes_too_long_to_parse_is_still_searched(project, monkeypatch):
    monkeypatch.setattr("repomaster.daemon.repository.parsing.syntax.MAX_PARSE_SECONDS", 0)
    project.write({"a.py": "def needle(): pass"})
    assert project.outline("a.py").definitions == ()
    assert project.found("needle") == ["a.py"]


def test_very_deep_nesting_is_parsed():
    syntax = parse("a.js", "function top() {}\n" + "f(\n" * 20_000 + ")\n" * 20_000)
    assert [definition.name for definition in syntax.definitions] == ["top"]


@pytest.mark.parametrize("path", SAMPLES)
@given(data=st.data())
def test_chunks_hold_every_line_of_mangled_code_once(path, data):
    pieces = [
        *textwrap.dedent(SAMPLES[path][0]).splitlines(keepends=True),
        "\n",
        "{",
        "é\f",
        "// " + "x" * 900,
    ]
    text = "".join(data.draw(st.lists(st.sampled_from(pieces), max_size=30)))
    lines = split_lines(text)
    definitions = parse(path, text).definitions
    assert all(1 <= definition.start <= definition.end <= len(lines) for definition in definitions)
    covered = [line for chunk in cut(lines, definitions) for line in range(chunk.start, chunk.end + 1)]
    assert [at for at in covered if lines[at - 1].strip()] == [
        at for at, line in enumerate(lines, 1) if line.strip()
    ]


FILES = [
    *("src/shop/__init__.py", "src/shop/tax.py", "src/shop/utils/json.py", "web/tax/index.ts", "web/a.b.ts"),
    *("tax/rate.go", "tax/levy.go", "src/tax/mod.rs", "src/main/java/shop/Tax.java", "include/shop/tax.h"),
]


@pytest.mark.parametrize(
    ("family", "importer", "module", "files"),
    [
        ("python", "app.py", "shop.tax", ["src/shop/tax.py"]),
        ("python", "app.py", "shop", ["src/shop/__init__.py"]),
        ("python", "src/shop/utils/json.py", "..tax", ["src/shop/tax.py"]),
        ("python", "src/shop/tax.py", "json", []),
        ("javascript", "web/ui/cart.ts", "../tax", ["web/tax/index.ts"]),
        ("javascript", "web/cart.ts", "./a.b.js", ["web/a.b.ts"]),
        ("javascript", "web/cart.ts", "react", []),
        ("go", "main.go", "example.org/shop/tax", ["tax/rate.go", "tax/levy.go"]),
        ("rust", "src/main.rs", "crate::tax::Rate", ["src/tax/mod.rs"]),
        ("java", "src/main/java/App.java", "shop.Tax", ["src/main/java/shop/Tax.java"]),
        ("c", "src/cart.c", "shop/tax.h", ["include/shop/tax.h"]),
    ],
)
def test_imports_resolve_to_files(family, importer, module, files):
    assert [FILES[number] for number in Modules(FILES).resolve(family, importer, module)] == files
