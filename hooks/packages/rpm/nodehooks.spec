# hooks/packages/build defines the nodehooks_ macros, and appends the scripts.
# The binaries are finished, and may be another architecture's, so rpmbuild must leave them alone.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none

Name: nodehooks
Version: %{nodehooks_version}
Release: 1
Summary: Check and repair the settings of a Kubernetes node
License: Apache-2.0
Packager: %{nodehooks_maintainer}
AutoReqProv: no

%description
Finds the settings that would stop a daemon of a kubeadm, MicroK8s or k8s snap
node, says why a node is down, and puts back the last settings that worked.

Installing it makes the safe fixes run before each start of the node's
daemons. It restarts nothing.

%install
cp -a "%{nodehooks_tree}/usr" "%{buildroot}/"

%files
%defattr(-, root, root, -)
/usr/bin/*
/usr/lib/systemd/system/*
/usr/lib/systemd/system-preset/*
/usr/share/bash-completion/completions/*
/usr/share/fish/vendor_completions.d/*
/usr/share/zsh/site-functions/*
/usr/share/nodehooks
%doc /usr/share/man/man1/*
%dir /usr/share/doc/nodehooks
%license /usr/share/doc/nodehooks/LICENSE
