{ pkgs, ... }:
{
  networking.hostName = "testhost";
  environment.systemPackages = [ pkgs.hello ];
  environment.etc.motd = "welcome";
  services.openssh = {
    enable = true;
    ports = [ 22 ];
  };
}
