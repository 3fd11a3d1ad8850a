"""A tool, `dsh_annotate`, and a post-processor that proves that only annotations changed.

Nothing is kept between calls, so `render` passes each file's fingerprint on in the options.
"""

import ast
import hashlib

from componentize_py_types import Err
from wit.exports.dsh import plugin_v0_1 as exports
from wit.exports.dsh.plugin_v0_1.about import Manifest
from wit.exports.dsh.plugin_v0_1.post_processor import Check, Outcome, Verdict
from wit.exports.dsh.plugin_v0_1.templates import (
    Parameter,
    ParameterKind,
    Processor,
    Rendered,
    Tool,
)
from wit.imports.dsh.plugin_v0_1 import workspace
from wit.imports.dsh.plugin_v0_1.types import Access, Call, Field, Value_Text, Value_Texts

MAX_READ = 4 << 20
# A component holds only the modules that are loaded as it is built, and `dump` loads one late.
ast.dump(ast.parse(""))


@exports.about.guest
class About(exports.About):
    def describe(self) -> Manifest:
        return Manifest("Adds type annotations, and checks that no code changed", "0.1.0", [])


@exports.templates.guest
class Templates(exports.Templates):
    def tools(self) -> list[Tool]:
        paths = Parameter("paths", "Python files.", ParameterKind.TEXTS, True, None, [])
        description = (
            "Have DSH add type annotations to Python files. The run fails if anything in them "
            "changes other than annotations, imports and comments."
        )
        return [Tool("dsh_annotate", description, Access.WRITE, [paths])]

    def render(self, call: Call) -> Rendered:
        values = [field.value for field in call.arguments]
        paths = [path for value in values if isinstance(value, Value_Texts) for path in value.value]
        if not paths:
            raise Err("`paths` is empty")
        try:
            options = [Field(path, Value_Text(fingerprint(path))) for path in paths]
        except ValueError as error:
            raise Err(str(error)) from error
        prompt = (
            f"Add precise type annotations to every function in {', '.join(paths)}. Read the "
            "callers to learn the types, and avoid Any. Add the imports that they need, and change "
            "no other code. Answer briefly, with path:line for each type that you are unsure of."
        )
        return Rendered(prompt, [Processor(None, options, True)], None, None)


@exports.post_processor.guest
class PostProcessor(exports.PostProcessor):
    def process(self, outcome: Outcome) -> Verdict:
        detail = "; ".join(filter(None, map(fault, outcome.options)))
        follow_up = f"{detail}. Restore the code, keep the annotations, and answer again."
        check = Check("annotations-only", not detail, detail)
        return Verdict(None, [], [], [check], follow_up if detail and outcome.completed else None)


def fault(before: Field) -> str | None:
    try:
        unchanged = Value_Text(fingerprint(before.name)) == before.value
    except ValueError as error:
        return str(error)
    return None if unchanged else f"The code of {before.name} changed"


def fingerprint(path: str) -> str:
    try:
        tree = ast.parse(workspace.read(path, 0, MAX_READ))
    except Err as error:
        raise ValueError(f"{path} is not a readable file in the workspace") from error
    except SyntaxError as error:
        raise ValueError(f"{path}:{error.lineno} does not parse: {error.msg}") from error
    WithoutTypes().visit(tree)
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest()


class WithoutTypes(ast.NodeTransformer):
    """Removes what annotating a module may add to it."""

    def visit(self, node: ast.AST) -> ast.AST | None:
        match node:
            case ast.Import() | ast.ImportFrom() | ast.AnnAssign(value=None):
                return None
            case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
                return None
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                node = ast.Assign([target], value)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                node.returns = None
                node.type_params = []
            case ast.arg():
                node.annotation = None
        return self.generic_visit(node)
