Name:           lameduck
Version:        0.4.0
Release:        1%{?dist}
Summary:        PID 1 supervisor that stops its command gracefully
# It covers what is linked in, which THIRD-PARTY-LICENSES lists.
License:        (Apache-2.0 OR MIT) AND (MIT OR Unlicense) AND Apache-2.0 WITH LLVM-exception AND LicenseRef-Public-Domain AND MIT AND Unicode-3.0 AND Zlib
# The release tarball, which has the crates in vendor/.
Source:         %{name}-%{version}.tar.xz

BuildRequires:  cargo
BuildRequires:  gcc
BuildRequires:  rust >= 1.88
# The tests run kill, prlimit and unshare.
BuildRequires:  util-linux

%description
lameduck runs a command, forwards signals to it and reaps zombies. When it is
asked to stop, it fails readiness, waits for traffic to drain, and signals the
command, so that a restart loses no request.

%prep
%autosetup

%build
%if 0%{?_enable_debug_packages}
# rpm moves the symbols into a package of their own.
export CARGO_PROFILE_RELEASE_DEBUG=limited CARGO_PROFILE_RELEASE_STRIP=false
%endif
cargo build --frozen --release

%install
packaging/install.sh target/release/lameduck %{buildroot}

%check
# With CI set, a test that needs privilege fails instead of being skipped.
env -u CI TEST_BINARY=target/release/lameduck cargo test --frozen

%files
%license LICENSE-APACHE LICENSE-MIT THIRD-PARTY-LICENSES
%doc %{_datadir}/doc/%{name}
%{_bindir}/%{name}
%{_mandir}/man?/%{name}*
%{_datadir}/%{name}
%{_datadir}/bash-completion/completions/%{name}
%{_datadir}/fish/vendor_completions.d/%{name}.fish
%{_datadir}/zsh/site-functions/_%{name}

%changelog
* Sat Jan 02 2027 Lameduck maintainers <maintainers@users.noreply.lameduck.example> - 0.4.0-1
- Update to 0.4.0

* Sat Jan 02 2027 Lameduck maintainers <maintainers@users.noreply.lameduck.example> - 0.3.0-1
- Update to 0.3.0
- Build from source, and run the tests
- Name the licenses of what is linked in, and own no shared folder

* Thu Dec 31 2026 Lameduck maintainers <maintainers@users.noreply.lameduck.example> - 0.2.1-1
- Fix stops that begin while a service is being restarted
