"""The languages that are parsed: a grammar and a query for each.

A query captures a definition under its kind (`@function`, `@class`...) with its `@name`, and `@scope` where
the owner is named rather than enclosing. `@use` is a name that is called or used as a type, and `@import`
a module. The grammars' own `tags.scm` lack imports, C function bodies, constructors and TypeScript types.
"""

from typing import NamedTuple


class Language(NamedTuple):
    family: str  # files of one family can refer to each other
    module: str
    query: str
    entry: str = "language"


_PYTHON = """
(class_definition name: (identifier) @name) @class
(function_definition name: (identifier) @name) @function
(module (expression_statement (assignment left: (identifier) @name) @variable))
(call function: [(identifier) @use (attribute attribute: (identifier) @use)])
(class_definition superclasses: (argument_list [(identifier) @use (attribute attribute: (identifier) @use)]))
(decorator [(identifier) @use (attribute attribute: (identifier) @use)])
(type (identifier) @use)
(import_statement name: [(dotted_name) @import (aliased_import name: (_) @import)])
(import_from_statement module_name: (_) @import)
(import_from_statement name: [(dotted_name) @use (aliased_import name: (_) @use)])
"""

_JAVASCRIPT = """
(class_declaration name: (_) @name) @class
(function_declaration name: (_) @name) @function
(generator_function_declaration name: (_) @name) @function
(method_definition name: [(property_identifier) (private_property_identifier)] @name) @method
(variable_declarator name: (identifier) @name value: [(arrow_function) (function_expression)]) @function
(variable_declarator name: (identifier) @name value: (class)) @class
(pair key: (property_identifier) @name value: [(arrow_function) (function_expression)]) @method
(assignment_expression
  left: [(identifier) @name (member_expression object: (_) @scope property: (_) @name)]
  right: [(arrow_function) (function_expression)]) @function
(export_statement (lexical_declaration (variable_declarator name: (identifier) @name) @variable))
(program (lexical_declaration (variable_declarator name: (identifier) @name
  value: [(object) (array) (string) (number) (regex) (new_expression)]) @variable))
(call_expression function: [(identifier) @use (member_expression property: (_) @use)])
(new_expression constructor: [(identifier) @use (member_expression property: (_) @use)])
(import_specifier name: (identifier) @use)
(import_clause (identifier) @use)
(import_statement source: (string (string_fragment) @import))
(export_statement source: (string (string_fragment) @import))
(call_expression function: (identifier) @_callee arguments: (arguments (string (string_fragment) @import))
  (#eq? @_callee "require"))
"""

_JAVASCRIPT_ONLY = """
(class_heritage (identifier) @use)
(field_definition property: (_) @name value: (arrow_function)) @method
"""

_JSX = """
(jsx_opening_element name: (identifier) @use)
(jsx_self_closing_element name: (identifier) @use)
"""

_TYPESCRIPT_ONLY = """
(abstract_class_declaration name: (_) @name) @class
(interface_declaration name: (_) @name) @interface
(type_alias_declaration name: (_) @name) @type
(enum_declaration name: (_) @name) @enum
(internal_module name: (_) @name) @module
(function_signature name: (_) @name) @declaration
(method_signature name: (property_identifier) @name) @declaration
(abstract_method_signature name: (property_identifier) @name) @declaration
(public_field_definition name: (_) @name value: (arrow_function)) @method
(extends_clause value: (identifier) @use)
(type_identifier) @use
"""

_GO = """
(function_declaration name: (_) @name) @function
(method_declaration
  receiver: (parameter_list (parameter_declaration type: (_) @scope)) name: (_) @name) @method
(method_elem name: (_) @name) @declaration
(type_spec name: (_) @name) @type
(type_alias name: (_) @name) @type
(source_file (const_declaration (const_spec name: (identifier) @name) @variable))
(source_file (var_declaration (var_spec name: (identifier) @name) @variable))
(source_file (var_declaration (var_spec_list (var_spec name: (identifier) @name) @variable)))
(call_expression function: [(identifier) @use (selector_expression field: (_) @use)])
(type_identifier) @use
(import_spec path: (_) @import)
"""

_RUST = """
(function_item name: (_) @name) @function
(function_signature_item name: (_) @name) @declaration
(struct_item name: (_) @name) @struct
(union_item name: (_) @name) @struct
(enum_item name: (_) @name) @enum
(trait_item name: (_) @name) @interface
(impl_item type: (_) @name) @impl
(type_item name: (_) @name) @type
(mod_item name: (_) @name body: (_)) @module
(macro_definition name: (_) @name) @macro
(const_item name: (_) @name) @variable
(static_item name: (_) @name) @variable
(call_expression function: [(identifier) @use (field_expression field: (_) @use)])
(scoped_identifier name: (identifier) @use)
(scoped_identifier path: (identifier) @use)
(macro_invocation macro: (identifier) @use)
(use_list (identifier) @use)
(type_identifier) @use
(use_declaration
  argument: [(scoped_identifier) @import (scoped_use_list path: (_) @import) (use_wildcard) @import])
(mod_item name: (_) @import !body)
"""

_JAVA = """
(class_declaration name: (_) @name) @class
(record_declaration name: (_) @name) @class
(interface_declaration name: (_) @name) @interface
(annotation_type_declaration name: (_) @name) @interface
(enum_declaration name: (_) @name) @enum
(method_declaration name: (_) @name) @method
(constructor_declaration name: (_) @name) @constructor
(method_invocation name: (_) @use)
(method_invocation object: (identifier) @use)
(marker_annotation name: (identifier) @use)
(annotation name: (identifier) @use)
(type_identifier) @use
(import_declaration (scoped_identifier) @import)
"""

# A C name lies at the bottom of a chain of declarators, which the parser follows from `@declarator`.
_C = """
(function_definition declarator: (_) @declarator) @function
(declaration
  declarator: [(function_declarator) (pointer_declarator (function_declarator))] @declarator) @declaration
(type_definition declarator: (_) @declarator) @type
(struct_specifier name: (_) @name body: (_)) @struct
(union_specifier name: (_) @name body: (_)) @struct
(enum_specifier name: (_) @name body: (_)) @enum
(preproc_function_def name: (_) @name) @macro
(preproc_def name: (_) @name value: (_)) @variable
(translation_unit (declaration declarator: (init_declarator) @declarator) @variable)
(call_expression function: [(identifier) @use (field_expression field: (_) @use)])
(type_identifier) @use
(preproc_include path: (_) @import)
"""

_CPP_ONLY = """
(class_specifier name: (_) @name body: (_)) @class
(namespace_definition name: (_) @name) @module
(alias_declaration name: (_) @name) @type
(field_declaration declarator: [
  (function_declarator) (pointer_declarator (function_declarator))
  (reference_declarator (function_declarator))
] @declarator) @declaration
(qualified_identifier name: (identifier) @use)
(template_function name: (identifier) @use)
"""

_TYPESCRIPT = _JAVASCRIPT + _TYPESCRIPT_ONLY
_SUFFIXES = {
    "py pyi": Language("python", "tree_sitter_python", _PYTHON),
    "js jsx mjs cjs": Language("javascript", "tree_sitter_javascript", _JAVASCRIPT + _JAVASCRIPT_ONLY + _JSX),
    "ts mts cts": Language("javascript", "tree_sitter_typescript", _TYPESCRIPT, "language_typescript"),
    "tsx": Language("javascript", "tree_sitter_typescript", _TYPESCRIPT + _JSX, "language_tsx"),
    "go": Language("go", "tree_sitter_go", _GO),
    "rs": Language("rust", "tree_sitter_rust", _RUST),
    "java": Language("java", "tree_sitter_java", _JAVA),
    "c": Language("c", "tree_sitter_c", _C),
    # A `.h` may be either language, and the C++ grammar reads both.
    "h cc cpp cxx c++ hh hpp hxx": Language("c", "tree_sitter_cpp", _C + _CPP_ONLY),
}
_BY_SUFFIX = {suffix: language for suffixes, language in _SUFFIXES.items() for suffix in suffixes.split()}


def language_of(path: str) -> Language | None:
    _, dot, suffix = path.rpartition(".")
    return _BY_SUFFIX.get(suffix.lower()) if dot else None
