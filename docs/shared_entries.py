"""A Griffe extension, for docstrings that explain several parameters in one entry."""

import griffe


class PerParameterSignatures(griffe.Extension):
    """Show each parameter's type and default, where Griffe would repeat the first one's."""

    def on_object(self, *, obj: griffe.Object, **_: object) -> None:
        if not obj.docstring or not isinstance(obj, griffe.Function | griffe.Class):
            return
        for section in obj.docstring.parsed:
            if section.kind is griffe.DocstringSectionKind.parameters:
                for entry in section.value:
                    parameter = obj.parameters[entry.name]
                    entry.annotation, entry.default = parameter.annotation, parameter.default
