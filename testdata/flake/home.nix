{ pkgs, ... }:
{
  home.username = "alice";
  home.packages = [ pkgs.hello ];
  home.file.".plan" = "learn Nix";
}
