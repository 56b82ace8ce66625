# The riglet for a folder whose SKILL.md has a name and a description in its front matter.
folder:
{ lib, ... }:
let
  text = lib.removePrefix (builtins.fromJSON ''"\uFEFF"'') (builtins.readFile (folder + "/SKILL.md"));
  lines = map (lib.removeSuffix "\r") (lib.splitString "\n" text);
  while =
    holds: list: lib.take (lib.lists.findFirstIndex (line: !holds line) (lib.length list) list) list;
  frontMatter = lib.optionals (lib.trim (lib.head lines) == "---") (
    while (line: lib.trim line != "---") (lib.tail lines)
  );

  # A value goes on over indented lines, and may be quoted or a > or | block.
  field =
    name:
    let
      at = lib.lists.findFirstIndex (lib.hasPrefix "${name}:") null frontMatter;
      first = lib.trim (lib.removePrefix "${name}:" (lib.elemAt frontMatter at));
      more = while (line: builtins.match "([ \t].*)?" line != null) (lib.drop (at + 1) frontMatter);
      value = lib.trim (
        toString (lib.optional (builtins.match "[>|][+-]?" first == null) first ++ map lib.trim more)
      );
      inner = lib.substring 1 (lib.stringLength value - 2) value;
    in
    if at == null then
      throw "${toString folder}/SKILL.md has no ${name} in its front matter."
    else if builtins.match "\".*\"" value != null then
      lib.replaceStrings [ "\\\"" "\\\\" "\\n" ] [ "\"" "\\" " " ] inner
    else if builtins.match "'.*'" value != null then
      lib.replaceStrings [ "''" ] [ "'" ] inner
    else
      value;
in
{
  riglets.${field "name"} = {
    docs = folder;
    meta = {
      description = field "description";
      intent = lib.mkDefault "playbook";
      whenToUse = lib.mkDefault [ "its description fits the task" ];
    };
  };
}
