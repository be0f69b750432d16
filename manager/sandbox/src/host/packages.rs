//! Fetches pinned conda-forge packages into the user's cache folder.

use std::error::Error;
use std::fs::{self, File};
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use etcetera::BaseStrategy;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rawzip::ZipArchive;
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

use crate::error::root_cause;
use crate::https;

const CHANNEL: &str = "https://conda.anaconda.org/conda-forge";
/// The one platform whose packages are pinned, as conda names it.
const PLATFORM: &str = "linux-64";
const IS_PINNED: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

type Failure = Box<dyn Error + Send + Sync>;

struct Package {
    programs: &'static [&'static str],
    /// The version that selects this package. `None` matches any version.
    version: Option<&'static str>,
    name: &'static str,
    extension: &'static str,
    size: u64,
    sha256: &'static str,
}

const CONTROL_PLANE: &[&str] = &["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// Of the packages that hold one program, the newest comes first.
static PINNED: &[Package] = &[
    Package {
        programs: &["jaeger-all-in-one"],
        version: None,
        name: "jaeger-all-in-one-1.31.0-ha770c72_0",
        extension: "tar.bz2",
        size: 24_573_822,
        sha256: "2023dd489e901052100a6ca47fd29d7f569db9493332460eb2e0ea6cd9ca95ac",
    },
    Package {
        programs: &["etcd", "etcdctl"],
        version: None,
        name: "etcd-3.4.16-ha8f183a_0",
        extension: "tar.bz2",
        size: 23_939_076,
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    },
    Package {
        programs: CONTROL_PLANE,
        version: Some("1.34.3"),
        name: "kubernetes-server-1.34.3-h6950dcc_0",
        extension: "conda",
        size: 62_080_794,
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    },
    Package {
        programs: CONTROL_PLANE,
        version: Some("1.33.4"),
        name: "kubernetes-server-1.33.4-hc050d84_0",
        extension: "conda",
        size: 73_267_196,
        sha256: "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9",
    },
    Package {
        programs: CONTROL_PLANE,
        version: Some("1.29.4"),
        name: "kubernetes-server-1.29.4-hca7a7c1_0",
        extension: "conda",
        size: 72_923_860,
        sha256: "5faca8d0481bde579f00d1fda0b4a97e0b33f36526a9ea1188a75a0fbfe381d3",
    },
    Package {
        programs: &["helm"],
        version: Some("4.2.0"),
        name: "kubernetes-helm-4.2.0-h519d9b9_0",
        extension: "conda",
        size: 14_583_884,
        sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
    },
    Package {
        programs: &["helm"],
        version: Some("3.19.0"),
        name: "kubernetes-helm-3.19.0-h519d9b9_0",
        extension: "conda",
        size: 13_138_650,
        sha256: "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899",
    },
    Package {
        programs: &["kubeadm", "kubelet", "kube-proxy"],
        version: Some("1.34.3"),
        name: "kubernetes-node-1.34.3-h6950dcc_0",
        extension: "conda",
        size: 41_702_021,
        sha256: "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
    },
    Package {
        programs: &["kubectl"],
        version: Some("1.34.3"),
        name: "kubernetes-client-1.34.3-h6950dcc_0",
        extension: "conda",
        size: 26_335_888,
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
    },
    Package {
        programs: &["coredns"],
        version: Some("1.8.4"),
        name: "coredns-1.8.4-ha8f183a_0",
        extension: "tar.bz2",
        size: 13_820_267,
        sha256: "c08a38880c25d4e5ac2be81f308530d3be55a25b7ee6cbeea67552a449273c7e",
    },
    Package {
        programs: &["minio"],
        version: Some("2025.01.20"),
        name: "minio-server-2025.01.20.14.49.07-hbcca054_1",
        extension: "conda",
        size: 32_642_210,
        sha256: "64ec235861580506d91aea596e7459afe2587322567246a35b247318606db43b",
    },
    Package {
        programs: &["actionlint"],
        version: Some("1.7.12"),
        name: "actionlint-1.7.12-h8bc977c_0",
        extension: "conda",
        size: 2_131_192,
        sha256: "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
    },
];

/// The package with `program` at this version, or at the newest.
fn choose(program: &str, version: Option<&str>) -> Result<&'static Package, String> {
    let holders = PINNED.iter().filter(|package| IS_PINNED && package.programs.contains(&program));
    let mut others = Vec::new();
    for package in holders {
        match package.version.zip(version) {
            Some((pinned, wanted)) if pinned != wanted => others.push(pinned),
            _ => return Ok(package),
        }
    }
    if others.is_empty() {
        let (system, processor) = (std::env::consts::OS, std::env::consts::ARCH);
        return Err(format!("no package of it is pinned for {system} on {processor}"));
    }
    Err(format!("it is pinned only at {}", others.join(", ")))
}

/// The folder of the unpacked package that holds `program`, or why there is none.
pub(crate) async fn fetch(program: &str, version: Option<&str>) -> Result<PathBuf, String> {
    let package = choose(program, version)?;
    let cache = etcetera::choose_base_strategy()
        .map_err(|error| format!("there is no cache folder to fetch it into: {error}"))?
        .cache_dir()
        .join("troupe/packages")
        .join(PLATFORM);
    let installed = cache.join(package.name);
    if installed.is_dir() {
        return Ok(installed);
    }
    let folder = cache.clone();
    let installing = https::detached(move || package.install(&format!("{CHANNEL}/{PLATFORM}"), &folder));
    installing.await.map_err(Failure::from).flatten().map_err(|error| {
        let (name, cache, cause) = (package.name, cache.display(), root_cause(&*error));
        format!("fetching {name} from conda-forge into {cache} failed: {cause}")
    })
}

impl Package {
    /// A package's folder appears by one rename, so a folder that exists is complete and verified.
    fn install(&self, channel: &str, cache: &Path) -> Result<PathBuf, Failure> {
        let installed = cache.join(self.name);
        fs::create_dir_all(cache)?;
        let lock = File::create(cache.join(format!("{}.lock", self.name)))?;
        lock.lock()?;
        if installed.is_dir() {
            return Ok(installed);
        }

        // The name is fixed, so that each attempt clears away what an interrupted one left.
        let partial = cache.join(format!("{}.partial", self.name));
        if partial.exists() {
            fs::remove_dir_all(&partial)?;
        }
        let progress = self.progress_bar()?;
        let archive = self.download(&format!("{channel}/{}.{}", self.name, self.extension), &progress)?;
        progress.set_prefix("Unpacking");
        tar::Archive::new(self.decompress(&archive)?).unpack(&partial)?;
        fs::rename(partial, &installed)?;
        Ok(installed)
    }

    /// Verifies the archive before anything unpacks it.
    fn download(&self, url: &str, progress: &ProgressBar) -> Result<Vec<u8>, Failure> {
        let agent = https::agent(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_connect(Some(Duration::from_secs(20)))
            .timeout_per_read(Some(Duration::from_secs(60)));
        let body = agent.build().new_agent().get(url).call()?.into_body().into_reader();
        let mut archive = Vec::new();
        if progress.wrap_read(body).take(self.size + 1).read_to_end(&mut archive)? as u64 > self.size {
            return Err(format!("it is larger than the expected {} bytes", self.size).into());
        }
        let actual: String = Sha256::digest(&archive).iter().map(|byte| format!("{byte:02x}")).collect();
        if actual != self.sha256 {
            return Err(format!("its SHA-256 is {actual}, not {}", self.sha256).into());
        }
        Ok(archive)
    }

    /// The tar file with the programs. A `.conda` package is a zip file that stores it as `pkg-NAME.tar.zst`.
    fn decompress<'a>(&self, archive: &'a [u8]) -> Result<Box<dyn Read + 'a>, Failure> {
        if self.extension == "tar.bz2" {
            return Ok(Box::new(bzip2::bufread::MultiBzDecoder::new(archive)));
        }
        let (zip, wanted) = (ZipArchive::from_slice(archive)?, format!("pkg-{}.tar.zst", self.name));
        let mut entries = zip.entries();
        while let Some(entry) = entries.next_entry()? {
            if entry.file_path().as_ref() == wanted.as_bytes() {
                let (start, end) = zip.get_entry(entry.wayfinder())?.compressed_data_range();
                return Ok(Box::new(ruzstd::decoding::StreamingDecoder::new(&archive[start as usize..end as usize])?));
            }
        }
        Err(format!("it has no {wanted}").into())
    }

    fn progress_bar(&self) -> Result<ProgressBar, Failure> {
        if !std::io::stderr().is_terminal() {
            eprintln!("Fetching {} ({} MiB), once", self.name, self.size >> 20);
        }
        let style = ProgressStyle::with_template("{prefix} {msg} {wide_bar} {bytes}/{total_bytes}")?;
        Ok(ProgressBar::new(self.size)
            .with_style(style)
            .with_prefix("Fetching")
            .with_message(self.name)
            .with_finish(ProgressFinish::AndClear))
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    /// A tar.bz2 archive whose `bin/etcd` holds "hello".
    const ARCHIVE: &[u8] = include_bytes!("../../fixtures/tiny.tar.bz2");

    const TINY: Package = Package {
        programs: &[],
        version: None,
        name: "tiny",
        extension: "tar.bz2",
        size: ARCHIVE.len() as u64,
        sha256: "bbe191d0477c13e696e34a8678cd231f26cb0e781b9c180c4f0b048f69229d2b",
    };

    /// A channel that answers one request and then is gone.
    fn serve_once(body: Vec<u8>) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(&body).unwrap();
        });
        url
    }

    #[test]
    fn two_installers_share_one_download() {
        let cache = tempfile::tempdir().unwrap();
        let channel = serve_once(ARCHIVE.to_vec());
        let install = || TINY.install(&channel, cache.path());
        let both =
            std::thread::scope(|scope| [scope.spawn(install), scope.spawn(install)].map(|it| it.join().unwrap()));
        for folder in both {
            assert_eq!(fs::read_to_string(folder.unwrap().join("bin/etcd")).unwrap(), "hello");
        }
    }

    #[test]
    fn an_altered_archive_is_refused_and_the_next_attempt_starts_clean() {
        let cache = tempfile::tempdir().unwrap();
        let flipped = ARCHIVE.iter().map(|byte| !byte).collect();
        for (body, complaint) in [(flipped, "SHA-256"), (ARCHIVE.repeat(2), "larger")] {
            let error = TINY.install(&serve_once(body), cache.path()).unwrap_err();
            assert!(error.to_string().contains(complaint), "{error}");
            assert!(!cache.path().join("tiny").exists());
        }
        TINY.install(&serve_once(ARCHIVE.to_vec()), cache.path()).unwrap();
        assert!(!cache.path().join("tiny.partial").exists());
    }
}
