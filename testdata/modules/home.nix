{ pkgs, ... }:
{
  home.stateVersion = "26.05";
  home.packages = [ pkgs.ripgrep ];
  programs.git = {
    enable = true;
    settings.user.name = "alice";
  };
}
