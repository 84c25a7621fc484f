# Wraps the files that packaging/build.sh has staged. The binary is final and may be foreign.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _buildhost localhost
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1

Name:      lameduck
Version:   %{lameduck_version}
Release:   1
Summary:   PID 1 supervisor that stops its command gracefully
License:   %{lameduck_licence}
AutoReq:   no

%description
lameduck runs a command, forwards signals to it and reaps zombies. When it is
asked to stop, it fails readiness, waits for traffic to drain, and signals the
command, so that a restart loses no request.

%install
cp -a %{staged}/. %{buildroot}

%files
/usr/bin/lameduck
/usr/share/man/man?/lameduck*
/usr/share/lameduck
/usr/share/bash-completion/completions/lameduck
/usr/share/fish/vendor_completions.d/lameduck.fish
/usr/share/zsh/site-functions/_lameduck
%doc /usr/share/doc/lameduck
%license /usr/share/licenses/lameduck
