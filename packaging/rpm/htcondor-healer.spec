# packaging/build.py has laid out each package's files, in central/ and node/.

%global python /usr/bin/python@PYTHON@
%global units healer.service healer-once.timer healer-once.service
%global drop_in /etc/condor/config.d/99-healer-quarantine.conf

# The libraries stay byte for byte as their makers built them, and are nobody else's to link to.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w2.xzdio

Name:           htcondor-healer
Version:        @VERSION@
Release:        @REVISION@
Summary:        Finds and cures stuck states in HTCondor pools
License:        No licence has been chosen; the bundled libraries have their own
Group:          System/Monitoring
Packager:       @MAINTAINER@
AutoReqProv:    no
Requires:       python@PYTHON@
Requires:       glibc >= @GLIBC@
Requires:       libgcc_s.so.1()(64bit) libstdc++.so.6()(64bit) libz.so.1()(64bit)
Requires(pre):  systemd
Requires(preun): findutils systemd
Requires(posttrans): python@PYTHON@ systemd
Recommends:     sudo
Provides:       user(healer) group(healer)
@BUNDLED@

%description
healer runs on a pool's central manager. It sees stuck states in ClassAds and
logs, names the cause with evidence, takes the smallest guarded action that
cures it, checks that it worked, and records everything.

Installing it starts nothing and arms nothing. It brings its own Python
libraries, the HTCondor bindings among them.

%package node
Summary:        Lets healer close an HTCondor node to new jobs
License:        No licence has been chosen
BuildArch:      noarch

%description node
One configuration file for execution points. With it, healer can stop new
jobs from starting on a broken node, while its running jobs go on.

%prep

%build

%install
cp -a %{_sourcedir}/central/. %{_sourcedir}/node/. %{buildroot}
cd %{buildroot}
install -d etc/healer/policies.d var/lib/healer
install usr/share/healer/healer.toml etc/healer
install -D -m 644 %{_sourcedir}/copyright usr/share/licenses/%{name}/copyright
install -m 644 %{_sourcedir}/CHANGELOG.md usr/share/doc/%{name}
gzip -9n usr/share/man/man1/healer.1

# EL9's macros for these scripts are not on the machine that builds.

%pre
systemd-sysusers --replace=/usr/lib/sysusers.d/healer.conf - <<'END'
@SYSUSERS@
END

%preun
if [ "$1" = 0 ]; then
    systemctl --no-reload --quiet disable healer.service healer-once.timer || :
    [ ! -d /run/systemd/system ] || systemctl stop %{units} || :
fi
find /usr/lib/healer -name __pycache__ -prune -exec rm -r {} + || :

%postun
[ ! -d /run/systemd/system ] || systemctl daemon-reload || :

%posttrans
%{python} -IS -W ignore -m compileall -q /usr/lib/healer || :
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    systemctl try-restart healer.service || :
fi
if [ -e /usr/local/bin/healer ]; then
    echo "/usr/local/bin/healer, from a pip install, hides this package's command and service."
    echo "See \"From a pip install to the package\" in /usr/share/doc/%{name}/docs/install.md"
fi

%pre node
# Release 0.1.0's drop-in was copied here by hand. Unless it was edited, it makes way.
if [ "$1" = 1 ] && [ -f %{drop_in} ] &&
    [ "$(sha256sum < %{drop_in})" = "@FIRST_DROP_IN@  -" ]; then
    rm %{drop_in}
fi

%files
/usr/bin/healer
/usr/lib/healer
/usr/lib/systemd/system/healer*
/usr/lib/sysusers.d/healer.conf
/usr/share/healer
/usr/share/bash-completion/completions/healer
/usr/share/fish/vendor_completions.d/healer.fish
/usr/share/zsh/site-functions/_healer
%doc /usr/share/doc/%{name}
%doc /usr/share/man/man1/healer.1.gz
%license /usr/share/licenses/%{name}
%dir %attr(750, root, healer) /etc/healer
%dir %attr(750, root, healer) /etc/healer/policies.d
%config(noreplace) %attr(640, root, healer) /etc/healer/healer.toml
%dir %attr(750, healer, healer) /var/lib/healer

%files node
%config(noreplace) %{drop_in}

%changelog
* @RPM_DATE@ @MAINTAINER@ - @VERSION@-@REVISION@
- healer @VERSION@. CHANGELOG.md says what changed.
