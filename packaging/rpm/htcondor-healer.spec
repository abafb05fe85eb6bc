# packaging/build.py has laid out each package's files, in central/, access-point/ and node/.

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
Summary:        Checks and repairs by healer for an HTCondor node
License:        No licence has been chosen
BuildArch:      noarch

%description node
One configuration file and a few shell scripts for execution points. The node
checks its disk, mounts, containers, clock and GPUs, and healer can stop new
jobs from starting there while the running ones go on.

It grants no right and enables no repair until the site does.

%package access-point
Summary:        Fences and the second try by healer for an HTCondor access point
License:        No licence has been chosen
BuildArch:      noarch
Requires(pre):  systemd

%description access-point
One configuration file and a few shell scripts for access points. With them,
healer can keep failing jobs off the slots where they fail, and warns before
the spool is full.

It grants no right, and the second try is off, until the site says otherwise.

%prep

%build

%install
cp -a %{_sourcedir}/central/. %{buildroot}
for role in access-point node; do
    cp -a %{_sourcedir}/$role/. %{buildroot}
    find %{_sourcedir}/$role/usr -type f -printf '/usr/%%P\n' > %{_builddir}/$role.files
done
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

%pre access-point
systemd-sysusers --replace=/usr/lib/sysusers.d/healer-access-point.conf - <<'END'
@SYSUSERS@
END

%posttrans node
# The node's file holds the drop-in. HTCondor passes over a name that ends with a tilde.
[ ! -f %{drop_in} ] || mv %{drop_in} %{drop_in}~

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

%files node -f %{_builddir}/node.files
%dir /usr/libexec/healer
%config(noreplace) /etc/condor/config.d/99-healer-node.conf

%files access-point -f %{_builddir}/access-point.files
%dir /usr/libexec/healer
%config(noreplace) /etc/condor/config.d/99-healer-access-point.conf

%changelog
* @RPM_DATE@ @MAINTAINER@ - @VERSION@-@REVISION@
- healer @VERSION@. CHANGELOG.md says what changed.
