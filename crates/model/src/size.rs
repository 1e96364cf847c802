//! A label that chooses its pod, such as `linux/large` or `linux/cpu=8/memory=32Gi`.
//!
//! Labels have no case, and Kubernetes reads `512m` as half a byte. So the units are read here.

use std::{collections::BTreeSet, fmt};

use crate::{
    Labels,
    text::{printable, tidy},
};

/// GitHub registers no runner with a longer label.
const LONGEST_LABEL: usize = 255;
/// Above any machine, in thousandths of a core or in MiB.
const MOST: f64 = 1e9;
const MIB_IN_GIB: u32 = 1024;

/// What a label may set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Cpu,
    Memory,
    Disk,
}

impl Resource {
    pub const ALL: [Self; 3] = [Self::Cpu, Self::Memory, Self::Disk];

    pub fn as_str(self) -> &'static str {
        ["cpu", "memory", "disk"][self as usize]
    }

    pub fn kubernetes_name(self) -> &'static str {
        ["cpu", "memory", "ephemeral-storage"][self as usize]
    }

    fn named(key: &str) -> Option<Self> {
        match key {
            "cpu" | "cpus" | "vcpu" | "vcpus" | "cores" => Some(Self::Cpu),
            "memory" | "mem" | "ram" => Some(Self::Memory),
            "disk" | "storage" | "ephemeral-storage" => Some(Self::Disk),
            _ => None,
        }
    }

    /// In thousandths of a core, or in MiB. `GB` means GiB, as it does on a machine's data sheet.
    pub fn parse(self, typed: &str) -> Result<u32, String> {
        let text = tidy(typed).to_lowercase();
        let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (number, unit) = text.split_at(digits);
        let scale = match (self, unit.trim_start()) {
            (Self::Cpu, "") => Some(1000.0),
            (Self::Cpu, "m") | (Self::Memory | Self::Disk, "m" | "mb" | "mi" | "mib") => Some(1.0),
            (Self::Memory | Self::Disk, "g" | "gb" | "gi" | "gib") => Some(1024.0),
            (Self::Memory | Self::Disk, "t" | "tb" | "ti" | "tib") => Some(1024.0 * 1024.0),
            _ => None,
        };
        let amount = number.parse::<f64>().ok().zip(scale).map(|(number, scale)| number * scale);
        let like = if self == Self::Cpu { "8 or 500m" } else { "32Gi or 512Mi, with its unit" };
        let shown = printable(typed, 40);
        match amount.map(f64::round) {
            Some(amount @ 1.0..=MOST) => Ok(amount as u32),
            Some(..1.0) => Err(format!("{shown:?} is as good as nothing; ask for more")),
            Some(_) => Err(format!("{shown:?} is more than any node has; ask for less")),
            None => {
                Err(format!("{shown:?} is no amount of {}; write it like {like}", self.as_str()))
            }
        }
    }

    /// As Kubernetes writes it.
    pub fn quantity(self, amount: u32) -> String {
        match self {
            Self::Cpu if amount.is_multiple_of(1000) => (amount / 1000).to_string(),
            Self::Cpu => format!("{amount}m"),
            _ if amount.is_multiple_of(MIB_IN_GIB) => format!("{}Gi", amount / MIB_IN_GIB),
            _ => format!("{amount}Mi"),
        }
    }
}

/// An amount for some of the resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amounts([Option<u32>; 3]);

impl Amounts {
    pub fn get(&self, resource: Resource) -> Option<u32> {
        self.0[resource as usize]
    }

    /// Returns the amount that it had.
    pub fn set(&mut self, resource: Resource, amount: u32) -> Option<u32> {
        self.0[resource as usize].replace(amount)
    }

    /// Each of them, with its quantity.
    pub fn quantities(&self) -> impl Iterator<Item = (Resource, String)> {
        Resource::ALL.into_iter().filter_map(|it| Some((it, it.quantity(self.get(it)?))))
    }
}

/// What a label asks for, however it is spelled. The default is the set's own template.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size {
    pub name: Option<String>,
    /// These replace the named size's.
    pub amounts: Amounts,
}

impl Size {
    /// Reads what follows the set's label, or what [`Size`] displays as.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut size = Self::default();
        for part in text.split('/').map(tidy).filter(|part| !part.is_empty()) {
            let Some((key, value)) = part.split_once('=') else {
                if let Some(first) = size.name.replace(part.into()) {
                    return Err(format!("it names two sizes, {first:?} and {part:?}; keep one"));
                }
                continue;
            };
            let resource = Resource::named(tidy(key)).ok_or_else(|| {
                format!("a label can set cpu, memory and disk, but not {key:?}; use a named size")
            })?;
            if size.amounts.set(resource, resource.parse(value)?).is_some() {
                return Err(format!("it gives {} twice; keep one", resource.as_str()));
            }
        }
        Ok(size)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amounts = self.amounts.quantities().map(|(it, text)| format!("{}={text}", it.as_str()));
        f.write_str(&Vec::from_iter(self.name.iter().cloned().chain(amounts)).join("/"))
    }
}

/// The sizes that a set offers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sizes {
    /// In lower case.
    pub names: BTreeSet<String>,
    /// A label can set only the resources that are here.
    pub max: Amounts,
}

impl Sizes {
    /// The size that a job asks of the set with the labels `own`, or why the set cannot give it.
    /// `None` if the job asks for no size, or for a label that the set lacks.
    pub fn asked(&self, own: &Labels, job: &Labels) -> Option<Result<Size, String>> {
        let others = job.as_slice().iter().filter(|label| !own.contains(label));
        let sized: Vec<_> =
            others.map(|label| Some((label, after_own(own, label)?))).collect::<Option<_>>()?;
        Some(match sized[..] {
            [] => return None,
            [(label, _)] if label.chars().count() > LONGEST_LABEL => {
                Err(format!("GitHub takes no label of over {LONGEST_LABEL} characters; shorten it"))
            }
            [(label, _)] if label.contains(',') => {
                Err("a label cannot hold a comma; put a slash between its parts".into())
            }
            [(_, rest)] => Size::parse(rest).and_then(|size| self.check(&size).map(|()| size)),
            _ => {
                Err("several labels ask for a size; join them, as in linux/cpu=8/disk=50Gi".into())
            }
        })
    }

    pub fn check(&self, size: &Size) -> Result<(), String> {
        if let Some(name) = size.name.as_ref().filter(|name| !self.names.contains(*name)) {
            let names = Vec::from_iter(self.names.iter().map(String::as_str)).join(", ");
            let fix =
                if names.is_empty() { String::new() } else { format!("use one of {names}, or ") };
            return Err(format!("no size is named {name:?}; {fix}add it to spec.sizes.named"));
        }
        for (resource, quantity) in size.amounts.quantities() {
            let name = resource.as_str();
            let most = self.max.get(resource).ok_or_else(|| {
                format!(
                    "its labels may not set {name}; leave that out, or add spec.sizes.max.{name}"
                )
            })?;
            if size.amounts.get(resource) > Some(most) {
                return Err(format!(
                    "{name}={quantity} is above the most, {}; ask for less, or raise \
                     spec.sizes.max.{name}",
                    resource.quantity(most)
                ));
            }
        }
        Ok(())
    }
}

/// What follows the longest of the set's labels and its slash. A set's label may hold slashes too.
fn after_own<'a>(own: &Labels, label: &'a str) -> Option<&'a str> {
    let (place, _) = label.rmatch_indices('/').find(|(at, _)| own.contains(tidy(&label[..*at])))?;
    Some(&label[place + 1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked(job: &[&str]) -> Option<Result<String, String>> {
        let max = Size::parse("cpu=16/memory=64Gi").unwrap().amounts;
        let sizes = Sizes { names: ["large".into(), "gpu".into()].into(), max };
        let own = ["self-hosted", "linux", "linux/arm"].iter().collect();
        Some(sizes.asked(&own, &job.iter().collect())?.map(|size| size.to_string()))
    }

    #[test]
    fn every_spelling_of_a_size_is_that_size() {
        for label in [
            "linux/cpu=8/memory=32Gi",
            "LINUX/CPU=8/Memory=32GB",
            "linux/ram=32g/cores=8000m",
            " linux / cpu = 8.0 / mem = 32 GiB /\r\n",
            "\u{feff}linux/arm/memory=32768mb//vcpu=08",
        ] {
            let expected = Some(Ok("cpu=8/memory=32Gi".into()));
            assert_eq!(asked(&["self-hosted", label]), expected, "{label}");
        }
        assert_eq!(asked(&["linux/memory=512m/Large"]), Some(Ok("large/memory=512Mi".into())));
        assert_eq!(
            asked(&["linux/cpu=.5/memory=1.5gi"]),
            Some(Ok("cpu=500m/memory=1536Mi".into()))
        );
        assert_eq!(asked(&["linux/"]), Some(Ok(String::new())));
    }

    #[test]
    fn a_size_that_cannot_be_given_is_explained() {
        let long = format!("linux/cpu={}8", "0".repeat(250));
        for (label, cause) in [
            ("linux/larg", "use one of gpu, large"),
            ("linux/cpu=17", "cpu=17 is above the most, 16"),
            ("linux/large/memory=1TB", "memory=1024Gi is above the most, 64Gi"),
            ("linux/disk=10Gi", "add spec.sizes.max.disk"),
            ("linux/memory=16", "with its unit"),
            ("linux/cpu=1e3", "like 8 or 500m"),
            ("linux/cpu=-1", "like 8 or 500m"),
            ("linux/cpu=nan", "like 8 or 500m"),
            ("linux/cpu=", "like 8 or 500m"),
            ("linux/cpu=8gi", "like 8 or 500m"),
            ("linux/cpu=0", "as good as nothing"),
            ("linux/cpu=99999999999999999999", "more than any node"),
            ("linux/cpu=1/cores=2", "gives cpu twice"),
            ("linux/large/gpu", "two sizes"),
            ("linux/gpu=1", "use a named size"),
            ("linux/cpu=8,memory=1Gi", "comma"),
            (&long, "over 255 characters"),
        ] {
            let told = asked(&[label]).unwrap().unwrap_err();
            assert!(told.contains(cause), "{label}: {told}");
        }
        assert!(asked(&["linux/cpu=1", "linux/memory=1Gi"]).unwrap().unwrap_err().contains("join"));
    }

    #[test]
    fn other_jobs_ask_for_no_size() {
        for job in
            [&["linux"][..], &["linux/arm"], &["windows/large"], &["linux/large", "x64"], &[]]
        {
            assert_eq!(asked(job), None, "{job:?}");
        }
    }

    #[test]
    fn any_label_is_within_the_most_or_refused_and_reads_back_as_shown() {
        let parts =
            ["cpu", "mem", "=", "=", "/", "8", "64", ".", "gi", "m", "large", " ", "é", "0"];
        let (mut random, mut taken) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let rest =
                String::from_iter((0..random.usize(..8)).filter_map(|_| random.choice(parts)));
            let Some(Ok(shown)) = asked(&[&format!("linux/{rest}")]) else { continue };
            let size = Size::parse(&shown).unwrap();
            assert_eq!(size.to_string(), shown);
            assert!(size.amounts.get(Resource::Cpu) <= Some(16_000), "{rest}");
            taken += usize::from(shown.contains('='));
        }
        assert!(taken > 0);
    }
}
