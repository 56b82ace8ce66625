{ config, lib, ... }:
{
  config = lib.mkMerge [
    { networking.hostName = lib.mkForce "testhost"; }
    (lib.mkIf config.services.openssh.enable {
      networking.firewall.allowedTCPPorts = [ 22 ];
      services.openssh.settings = {
        PermitRootLogin = "no";
        MaxAuthTries = 3;
      };
    })
    (lib.mkIf false { networking.firewall.allowedTCPPorts = [ 8080 ]; })
    {
      networking.firewall.allowedTCPPorts = [ 443 ];
      systemd.services.backup.serviceConfig.User = "alice";
    }
  ];
}
