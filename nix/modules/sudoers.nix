# Writes the argvs that nix-agent runs as sudoers commands. NixOS puts them into
# the file as they are, so all escaping happens here.
{ lib, cfg }:
let
  parts = builtins.match "([^?#]*)([?][^#]*)?(#(.*))?" (toString cfg.flake);
  orEmpty = part: if part == null then "" else part;
  part = index: orEmpty (builtins.elemAt parts index);
in
rec {
  # The folder as nix-agent spells it: without a trailing slash or a dot.
  reference = toString (/. + part 0) + lib.removeSuffix "?" (part 1);
  pinnedHost = lib.removePrefix "\"" (lib.removeSuffix "\"" (part 3));
  flags = lib.optional cfg.impure "--impure";

  # A bare # would start a comment, and drop the rest of the line without an error.
  exact = lib.concatMapStringsSep " " (lib.escape (lib.stringToCharacters "\\#:,= *?[]!()\""));
  literal = lib.escape (lib.stringToCharacters "\\#$^.*+?[](){}|");

  # sudo matches the arguments as one string, so only an anchored expression
  # keeps out a sibling folder and further flags.
  matching = program: expression: "${exact [ program ]} ^${expression}$";

  activating =
    program: verbs: more:
    matching program (
      "(${lib.concatStringsSep "|" verbs}) --flake ${literal reference}\\#"
      + (if pinnedHost == "" then "[A-Za-z0-9_.-]+" else literal pinnedHost)
      + lib.concatMapStrings (word: " ${literal word}") (flags ++ more)
    );
}
