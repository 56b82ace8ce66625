_self:
{ pkgs, ... }:
{
  riglets.word-count = {
    tools = [
      (pkgs.writeShellScriptBin "within-limit" ''
        words=$(wc -w <"$1") limit=$(cat "$XDG_CONFIG_HOME/word-count/limit")
        echo "$((words)) of $limit words"
        [ "$words" -le "$limit" ]
      '')
    ];
    docs = ./docs;
    configFiles = ./config;
    meta = {
      description = "Keep a page within this project's length limit";
      intent = "toolbox";
      whenToUse = [ "you write or extend a page of documentation" ];
      disclosure = "shallow-toc";
    };
  };
}
