{ lib, pkgs, ... }:
{
  networking.hostName = lib.mkDefault "nixos";
  environment.systemPackages = with pkgs; [
    git
    hello
  ];
  users.users.alice = {
    uid = 1000;
    shell = pkgs.zsh;
  };
  fileSystems."/".device = "/dev/sda1";
  services.openssh.enable = true;
}
